//! `setup --sync`, and that no other subcommand uses the network.

use super::*;

#[test]
fn session_end_pushes_and_status_reports_failure() {
    let (store, laptop) = (TestStore::new(), Home::new());
    assert_contains(&laptop.run_failing(&["setup", "--sync"]), "no store is set");
    store.sync(&laptop, "laptop");
    let id = build_transcript(1, "alder").save(&laptop).id;
    laptop.fire_hook("SessionEnd", &id);
    assert_eq!(store.count_objects_containing("alder"), 0);

    assert_contains(&laptop.run_ok(&["setup", "--sync"]), "Each session is pushed");
    build_transcript(1, "alder").prompt("Now birch").save(&laptop);
    laptop.fire_hook("Stop", &id);
    assert_eq!(store.count_objects_containing("birch"), 0);
    laptop.fire_hook("SessionEnd", &id);
    assert_eq!(store.count_objects_containing("birch"), 1);

    let moved = store.root.path().join("moved");
    std::fs::rename(store.path(), &moved).unwrap();
    write_file(&store.path(), "");
    laptop.fire_hook("SessionEnd", &id);
    assert_contains_all(&laptop.run_ok(&["status"]), &["sync is failing", "is not a directory"]);
    std::fs::remove_file(store.path()).unwrap();
    std::fs::rename(&moved, store.path()).unwrap();
    laptop.fire_hook("SessionEnd", &id);
    assert!(!laptop.run_ok(&["status"]).contains("sync"));

    assert_eq!(laptop.run_ok(&["setup", "--remove", "--sync"]), "Sessions are no longer pushed.\n");
    assert_contains(&read_file(&laptop.claude_dir.join("settings.json")), "SessionEnd");
    let id = build_transcript(2, "cedar").save(&laptop).id;
    laptop.fire_hook("SessionEnd", &id);
    assert_eq!(store.count_objects_containing("cedar"), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn only_sync_opens_network_socket() {
    let home = Home::new();
    let id = write_full_conversation(&home, 1, "alder").id;
    // The mock refuses every request.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        use std::io::{BufRead, Write};
        for mut stream in listener.incoming().flatten() {
            std::io::BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let _ =
                stream.write_all(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
        }
    });
    let trace_sockets = |arguments: &[&str]| {
        let mut strace = home.build_command("strace");
        strace.args(["-f", "-e", "trace=socket", "-o", "trace", BINARY]).args(arguments);
        strace.env("XA_SYNC_URL", "s3://bucket").env("AWS_ENDPOINT", &endpoint).env("AWS_ALLOW_HTTP", "true");
        let output =
            run_command(strace.env("AWS_ACCESS_KEY_ID", "dummy").env("AWS_SECRET_ACCESS_KEY", "dummy"));
        (output, home.read_file_or_empty("trace").contains("AF_INET"))
    };
    let (output, has_socket) = trace_sockets(&["sync"]);
    assert_status_and_stderr(&output, 1, &["s3://bucket: ", "403"]);
    assert!(has_socket && !home.state_dir.join("sync/identity.key").exists());
    let commands: [&[&str]; 9] = [
        &["setup"],
        &["ingest"],
        &["status"],
        &["search", "alder"],
        &["info", &id],
        &["stats"],
        &["report", "--output", "report.html"],
        &["check"],
        &["forget", &id, "--yes"],
    ];
    for arguments in commands {
        let (output, has_socket) = trace_sockets(arguments);
        assert_eq!((output.status, has_socket), (Some(0), false), "{arguments:?}: {}", output.stderr);
    }
}

#[test]
fn only_sync_directory_imports_network_code() {
    let pattern = regex::Regex::new(r"\b(object_store|reqwest|rustls)::|\bnet::(Tcp|Udp)").unwrap();
    let mut files = read_tree(&get_repository_path("src"));
    files.retain(|_, bytes| pattern.is_match(&String::from_utf8_lossy(bytes)));
    assert_eq!(Vec::from_iter(files.keys()), [Path::new("sync/store.rs")]);
}
