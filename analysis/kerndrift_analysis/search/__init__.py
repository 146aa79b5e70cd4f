"""What a bisection or an attribution found, as data and as text."""
