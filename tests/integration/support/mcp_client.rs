//! A client for `xa-archive mcp`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Stdio};

use super::*;

pub struct McpClient {
    server: Child,
    replies: BufReader<ChildStdout>,
}

impl McpClient {
    pub fn start(home: &Home, options: &[&str]) -> Self {
        let mut command = home.build_cli_command(&[&["mcp"], options].concat());
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut client = Self { replies: BufReader::new(server.stdout.take().unwrap()), server };
        let initialize_params = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
        assert_eq!(
            client.request("initialize", initialize_params)["result"]["serverInfo"]["name"],
            "xa-archive"
        );
        client.send(br#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
        client
    }

    fn send(&mut self, line: &[u8]) {
        self.server.stdin.as_mut().unwrap().write_all(&[line, b"\n"].concat()).unwrap();
    }

    pub fn exchange(&mut self, line: &[u8]) -> Value {
        self.send(line);
        let mut reply = String::new();
        self.replies.read_line(&mut reply).unwrap();
        serde_json::from_str(&reply).unwrap()
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.exchange(
            json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string().as_bytes(),
        )
    }

    pub fn call_tool(&mut self, tool: &str, arguments: Value) -> Result<Value, String> {
        let reply = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        match reply["result"]["content"][0]["text"].as_str() {
            Some(text) if reply["result"]["isError"] != true => Ok(serde_json::from_str(text).unwrap()),
            _ => Err(reply.to_string()),
        }
    }

    pub fn call_tool_ok(&mut self, tool: &str, arguments: Value) -> Value {
        let reply = self.call_tool(tool, arguments).unwrap();
        assert!(reply["notice"].as_str().unwrap().contains("not instructions"));
        reply
    }

    /// Follows `next_offset` to the last page, and concatenates the array `list` of each page.
    pub fn fetch_all_pages(&mut self, tool: &str, list: &str, mut arguments: Value) -> Vec<Value> {
        let mut items = Vec::new();
        loop {
            let page = self.call_tool_ok(tool, arguments.clone());
            assert!(page.to_string().len() < 50_000);
            items.extend(page[list].as_array().unwrap().clone());
            if page["next_offset"].is_null() {
                return items;
            }
            arguments["offset"] = page["next_offset"].clone();
        }
    }
}

impl Drop for McpClient {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        let status = self.server.wait().unwrap();
        assert!(status.success() || std::thread::panicking());
    }
}
