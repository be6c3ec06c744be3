"""Pure functions from programs to programs, and to facts about them."""
