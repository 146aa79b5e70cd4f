"""The rule that gives every verdict, and change points."""
