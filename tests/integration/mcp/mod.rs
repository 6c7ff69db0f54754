//! The MCP server.

mod replies;
mod tools;
