# The server does not start without this file, even when every setting has its default.
{}
