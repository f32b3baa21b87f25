"""One function for each command, called by the library, the command line and the web app."""
