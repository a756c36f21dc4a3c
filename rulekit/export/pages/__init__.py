"""What each page says, as blocks."""
