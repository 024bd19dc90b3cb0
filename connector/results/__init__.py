"""Result formats, and the spool that holds results until they are sent."""
