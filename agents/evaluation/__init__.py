"""Playing games out, and what they show."""
