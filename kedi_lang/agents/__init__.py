"""What a model call is made with: backend, model, instructions, tools and history."""
