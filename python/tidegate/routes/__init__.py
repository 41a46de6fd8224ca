"""What a route is made of, below the worker: its plans, its output topics, and its history."""
