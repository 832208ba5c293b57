"""JSON-RPC over lines of text, as ACP and MCP use it."""
