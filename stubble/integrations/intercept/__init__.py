"""What the integrations with providers' SDKs share. They see the real request, but are not told whose it is."""
