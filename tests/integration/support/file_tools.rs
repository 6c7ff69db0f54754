//! Transcript entries of the tools that read and change files.

use super::*;

impl TranscriptBuilder {
    /// Adds a successful call, with `details` as its `toolUseResult`.
    fn successful_call(self, tool: &str, input: Value, details: Value) -> Self {
        let mut transcript = self.tool_call(tool, input).tool_result("Done.", false);
        transcript.entries.last_mut().unwrap()["toolUseResult"] = details;
        transcript
    }

    pub fn read_call(self, path: &str, text: &str, total: usize) -> Self {
        let shown = text.split('\n').count();
        let file = json!({"filePath": path, "content": text, "startLine": 1, "numLines": shown, "totalLines": total});
        self.successful_call("Read", json!({"file_path": path}), json!({"type": "text", "file": file}))
    }

    pub fn write_call(self, path: &str, before: Option<&str>, text: &str) -> Self {
        let kind = if before.is_some() { "update" } else { "create" };
        let details = json!({"type": kind, "filePath": path, "content": text, "originalFile": before});
        self.successful_call("Write", json!({"file_path": path, "content": text}), details)
    }

    pub fn edit_call(self, path: &str, before: Option<&str>, old: &str, new: &str) -> Self {
        let details = json!({"filePath": path, "oldString": old, "newString": new, "originalFile": before});
        self.successful_call(
            "Edit",
            json!({"file_path": path, "old_string": old, "new_string": new}),
            details,
        )
    }

    pub fn successful_bash(self, command: &str) -> Self {
        self.bash(command).tool_result("", false)
    }

    pub fn file_backup(self, home: &Home, bytes: Option<&[u8]>) -> Self {
        let name = bytes.map(|_| format!("{:016x}@v1", self.entries.len()));
        if let Some((name, bytes)) = name.as_ref().zip(bytes) {
            write_file(&home.claude_dir.join("file-history").join(&self.id).join(name), bytes);
        }
        let mut transcript = self.entry(json!({}));
        let backup =
            json!({"backupFileName": name, "backupTime": transcript.entries.pop().unwrap()["timestamp"]});
        transcript.entries.push(json!({"type": "file-history-delta", "messageId": "m", "trackingPath": "app.py", "backup": backup}));
        transcript
    }
}
