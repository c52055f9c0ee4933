from pathlib import Path


def prepare(reader):
    Path("stores_server.py").write_text('from mcp.server.mcpserver import MCPServer\n\nMCPServer("stores").run()\n')
