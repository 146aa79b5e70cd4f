"""What every other layer needs: errors, reading input, writing files and printing text."""
