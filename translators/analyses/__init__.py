"""What is true of a program: its accesses, dependences, regions and graphs."""
