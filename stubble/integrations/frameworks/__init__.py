"""What the integrations with agent frameworks share. They see a history, from which the framework writes a request."""
