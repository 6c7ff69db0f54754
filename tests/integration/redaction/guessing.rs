//! An MCP client learns nothing from guessing a masked value, or a prefix of one.

use crate::support::*;

#[test]
fn reply_is_the_same_for_right_and_wrong_guesses() {
    let home = archive_transcripts([
        TranscriptBuilder::new(1)
            .prompt("Connect with password Tr0ub4dor9")
            .bash("mysql -u root -pTr0ub4dor9 shop")
            .tool_result("OLD_PASSWORD=quinceberry", false),
        TranscriptBuilder::new(2).prompt("Connect, and connect again"),
    ]);
    home.run_ok(&["label", FIRST_ID, "was Tr0ub4dor9"]);
    let requests = [
        ("list_sessions", json!({"filter": "command~-p§"})),
        ("list_sessions", json!({"filter": "title~§ or label~§ or last_tool_command~§"})),
        ("list_sessions", json!({"filter": "not command~§"})),
        ("list_sessions", json!({"filter": "tokens>§"})),
        ("search", json!({"text": "connect", "filter": "command~§"})),
        ("search", json!({"text": "§"})),
        ("search", json!({"text": "§*"})),
        ("search", json!({"text": "connect §"})),
        ("search", json!({"text": "connect shop §", "exact": true})),
        ("search", json!({"text": "§", "regex": true})),
        ("stats", json!({"filter": "command~-p§ or title~§"})),
        ("diff", json!({"session": "§"})),
        ("diagnose", json!({"session": "§"})),
        ("file_history", json!({"path": "/§"})),
    ];
    let pairs = [
        ("Tr0ub4dor9", "Tr0ub4dor8"),
        ("Tr0ub", "Tr0uX"),
        ("quinceberry", "quincemelon"),
        ("quinceberri", "quincemelon"),
    ];
    for (options, expects_difference) in [(&[][..], false), (&["--no-redact"], true)] {
        let mut client = McpClient::start(&home, options);
        let mut differences = Vec::new();
        for ((tool, request), (right, wrong)) in
            requests.iter().flat_map(|request| pairs.map(|pair| (request, pair)))
        {
            let [for_right, for_wrong] = [right, wrong].map(|guess| {
                let arguments = serde_json::from_str(&request.to_string().replace('§', guess)).unwrap();
                format!("{:?}", client.call_tool(tool, arguments)).replace(guess, "§")
            });
            if for_right != for_wrong {
                differences.push(format!("{tool} {request} {right}:\n{for_right}\n{for_wrong}"));
            }
        }
        assert_eq!(!differences.is_empty(), expects_difference, "{}", differences.join("\n\n"));
    }
    let sessions = McpClient::start(&home, &[])
        .call_tool_ok("list_sessions", json!({"filter": "command~mysql title~connect"}));
    assert_eq!(get_string_column(sessions["sessions"].as_array().unwrap(), "id"), [FIRST_ID]);
}
