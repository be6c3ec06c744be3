"""The checked steps that a schedule is made of."""
