"""The techniques that shorten a request or cache it. Each is a function of a `Draft`."""
