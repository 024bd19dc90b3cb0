"""The JSON API. A handler is for admins unless it is marked `for_everyone`."""
