"""A class as the user gives it. All of one model's are of one type."""

Label = str | int | bool
