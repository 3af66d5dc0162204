"""What all servers share: constraints as plain data, the parser cache, the OpenAI protocol."""
