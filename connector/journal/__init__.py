"""The agent's durable state, offered as whole transitions."""
