"""What a replay's answers are worth: beside a baseline, by slice, at a budget and in money.

Which rows are mature is known only at the end. So `judge` keeps each row's answers in the order of
their arrival, and goes over them once the last event has been delivered.
"""
