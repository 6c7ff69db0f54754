//! Which strings `mask` treats as secrets.

use std::time::{Duration, Instant};

use proptest::prelude::*;
use xa_archive::render::redact::{Redaction, mask};

use crate::redaction::outputs::ALPHANUMERIC;
use crate::redaction::outputs::TestSecret;
use crate::redaction::outputs::find_leaks;
use crate::redaction::outputs::generate_random_string;
use crate::redaction::outputs::generate_secrets;
use crate::support::*;

#[test]
fn quoted_or_coloured_secret_is_masked() {
    for TestSecret { text, random } in generate_secrets() {
        let coloured = text.replace(&random, &format!("\x1b[01;31m{random}\x1b[m"));
        for form in [json!(format!("a\n{text}")).to_string(), format!("é`{text}`é"), coloured] {
            assert_eq!(find_leaks(&mask(&form)), [""; 0], "{form}");
        }
        assert_eq!(mask(&mask(&text)), mask(&text));
    }
}

fn assert_masked(text: &str, secret: &str) {
    for form in [text.to_owned(), json!(text).to_string()] {
        let masked = mask(&form);
        assert!((0..=secret.len() - 8).all(|index| !masked.contains(&secret[index..index + 8])), "{masked}");
        assert_eq!(mask(&masked), masked);
    }
}

#[test]
fn secret_is_detected_by_name_or_context() {
    for template in [
        r#"API_KEY: str = "§""#,
        r#"const API_KEY: &str = "§";"#,
        "TOKEN ?= §",
        "define('DB_PASSWORD', '§')",
        r#"os.environ.get("API_KEY", "§")"#,
        "- name: DB_PASSWORD\n  value: §",
        r#"{"name":"API_TOKEN","value":"§"}"#,
        "Authorization: §",
        "Authorization: ApiKey §",
        "curl https://x \\\n  -u admin:§",
        "curl --user=admin:§ x",
        "postgres://u:ab/§@db/x",
        "postgres://u:12/§@db/x",
        "SECRET_KEY = 'django-insecure-(§'",
        r#"password = "(§""#,
        "DB_PASSWORD=ab.cd&§",
        "OPENAI_KEY: §",
        r#"STRIPE_KEY = "§""#,
        r#"stripe_key = "§""#,
        "PASS=§",
        "dbPass: §",
        "GITHUB_PAT=§",
        "https://x/api?key=§",
        "X-Auth-Key: §",
        "Ocp-Apim-Subscription-Key: §",
        "Cookie: theme=dark; sessionid=§",
        "cli --token §",
        "cli --api-key §",
        "cli --license §",
        "https://api.example/v1/data?access=§",
        "mysql -p§",
        "mysql -u root -p§ db",
        "sshpass -p § ssh x",
        "docker login -u a -p §",
        "aws configure set aws_secret_access_key §",
        r#"{"auth":"§"}"#,
        "<password>§</password>",
        "machine x login me password §",
        "  password §",
        "ENV API_TOKEN §",
        "CREATE USER a WITH PASSWORD '§';",
        "AWS Secret Access Key [None]: §",
        "**API key**: §",
        "Password for admin: §",
        "API_KEY =\n    \"§\"",
        "password: |\n  §",
        "DB_PASSWORD=ab<§",
        "redis-cli -h cache -a § ping",
        "requirepass §",
        "keytool -storepass §",
        "| Password | § |",
        r#"smtp.login("me", "§")"#,
        "mongosh -u root -p §",
        r#"gh secret set DEPLOY --body "§""#,
        r#"echo "§" | docker login -u me --password-stdin"#,
        "echo § | sudo -S apt update",
        r#"requests.get(url, auth=("admin", "§"))"#,
        r#"{"name":"Password","type":"textbox","ref":"e1","value":"§"}"#,
    ] {
        let secret = generate_random_string(template, 28, ALPHANUMERIC);
        assert_masked(&template.replace('§', &secret), &secret);
    }
    assert_masked("DB_PASSWORD=ab.cd&LettersOnly", "LettersOnly");
    assert_masked("password = 'ripe.pears'", "ripe.pears");
    assert_masked("DB_PASSWORD=Summer.Rain", "Summer.Rain");
    let secret = generate_random_string("beside an id", 40, ALPHANUMERIC);
    assert_masked(&format!("AKIA{},{secret}", "Q".repeat(16)), &secret);
}

#[test]
fn partial_private_key_is_masked() {
    let [one, two] = ["one", "two"].map(|seed| generate_random_string(seed, 64, ALPHANUMERIC));
    let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} RSA PRIV{} KEY-----", "ATE"));
    for text in [
        format!("keys/a.pem:1:{begin}\nkeys/a.pem-2-{one}\nkeys/a.pem-3-{two}"),
        format!("{one}\n{two}\nAb==\n{end}"),
        format!("    26\t{one}\r\n    27\t{two}\r\n    28\t{end}"),
        format!("a.pem-26-{one}\na.pem-27-{two}\na.pem:28:{end}"),
    ] {
        for line in [&one, &two] {
            assert_masked(&text, line);
        }
    }
}

#[test]
fn token_is_detected_by_format() {
    let (any, hex) = (ALPHANUMERIC, "0123456789abcdef");
    for (prefixes, length, alphabet) in [
        ("ABSK bedrock-api-key- ops_eyJ fm2_ fm1a_ fm1r_ eyJrIjoi", 120, any),
        ("glc_ fo1_ dp.pt. pscale_pw_ pscale_tkn_ pscale_oauth_ sha256~", 43, any),
        ("glcbt- gloas- glagent- glft- glffct- glimt- glsoat- GR1348941 LTAI", 20, any),
        ("abc8Q~ sk_prod_ rk_prod_ sq0atp- 123456789:A", 34, any),
        ("abcdefghijklmn.atlasv1. HRKU-AA cmVmd", 59, any),
        ("AKCp", 69, any),
        ("ABIA ACCA A3TX", 16, &any[26..]),
        ("PMAK- pul- xkeysib-", 40, hex),
        ("SK", 32, hex),
        ("hf_ api_org_", 34, &any[..26]),
    ] {
        for prefix in prefixes.split(' ') {
            let secret = generate_random_string(prefix, length, alphabet);
            assert_masked(&format!("see {prefix}{secret} ok"), &secret);
        }
    }
}

#[test]
fn dictionary_word_password_is_masked() {
    for text in
        ["password: pears", "PGPASSWORD=pears psql", "'password' => 'ripe pears'", "**Password:** pears"]
    {
        assert!(!mask(text).contains("pears"), "{text}");
    }
    assert_eq!(Redaction::On.mask_field("login.password", "ripe pears"), "[redacted:secret]");
    assert_eq!(Redaction::On.mask_field("pattern", "ripe pears"), "ripe pears");
}

#[test]
fn ordinary_text_and_code_are_unchanged() {
    let texts = [
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8, token_id: 5f0c7a52-3d1e-4b8a-9c77-0e6d2f41ab93",
        "max_tokens=40960000 input_tokens: 12345678 tokenizer = \"bert-base-2\"",
        "fn login(password: &str, token: Option<String>, secret: Vec<u8>) password: String,",
        "password = os.environ[\"DB\"]; token = self.next_token; api_key = read_key2(path)",
        "connect(password=password, token=access_token) if password == other",
        "PASSWORD=$DB_PASSWORD TOKEN=${TOKEN} API_KEY=<your-key> PWD=/home/me TOKEN_URL=https://a.example/v2",
        "https://example.com:8080/a@b ssh://git@example.com/x postgres://app:${PASS}@db",
        "task-1234567890abcdefghijklmn disk-usage npm_config_registry hf_hub_download Bearer authentication",
        "cache_key: 9fceb02d0ae598e95dc970b74767f19372d61af8 STORAGE_KEY = 'app-settings-v2'",
        "--- PASS: TestParseV2HeaderFields ['password', 'username'] password: str = None",
        "docker run -u 1000:1000 --name mysql -p 3306:3306 http://localhost:5173/@vite/client",
        "def f(token: bytes, secret: bytes32): PASSWORD=getenv(NAME) API_KEY=\nNEXT_NAME=abc12345",
        "echo $TOKEN | docker login --password-stdin; get(url, auth=(\"admin\", key)); the API key is missing",
        "const showPassword =\n  visible && enabled; const apiKey =\n  config.openai2ApiKey ?? fallback;",
        "[sudo] password for bob: Sorry, try again. Password [optional]: leave blank. token for v2: src/auth/Token2.ts",
        "The password is required. The password is too short, and the token is valid for 30 minutes.",
        "[\"APP_TOKEN\", \"BOT_TOKEN\"] password: ${{ secrets.DB_PASSWORD }} API_KEY=your-key-here",
        "| Step | Pass |\n|---|---|\n| build | passed |\n--pin latest; token = userToken; see src/auth/login2.ts:42",
        "GIT_COMMIT=9fceb02d0ae598e95dc970b74767f19372d61af8 IMAGE_SHA=e3b0c44298fc1c149afbf4c8996fb924",
        "{\"id\": \"k02QeQLTGl9RHXqDGdWCH0i7\", \"customer\": \"cus_fLPFlDf51Hs4J20FzLAksYc7\"} userId=VDGbcKE1LiwVGaZZfHxWtoE7",
        "saved: /tmp/5Ltfpn53Wjos6kXQH7qGjfb7/out https://example.com/d/7CuststmEswPt1XuZkf9ca17/edit",
        "run: 5f0c7a52-3d1e-4b8a-9c77-0e6d2f41ab93, fixed with 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "exit_code=127 ?code=en-US client('dynamodb') db: Postgres src/hooks/useWindowSize2Columns.ts",
        "uses: actions/create-app-token@9fceb02d0ae598e95dc970b74767f19372d61af8 # v3",
        "http://localhost/a?session=5f0c7a52-3d1e-4b8a-9c77-0e6d2f41ab93 https://example.com/src/hooks/useWindowSize2Columns.ts",
        "else $.oauth_token=w;this.ws2Kq9Zx.on(\"message\",($)=>{try{let",
        "cli --token $TOKEN --api-key <your-key> Authorization: required",
        "toolu_01I2DiphHWFHIQ8LXk3YCUfB msg_01lifkTWpHDF4JFSrRnABnE8 sha512-Zm9vYmFyYmF6cXV4MTIzNDU2Nzg5MA==",
    ];
    for text in texts {
        assert_eq!(mask(text), text);
    }
}

#[test]
fn repeated_trigger_does_not_take_quadratic_time() {
    for trigger in [
        "token=",
        "password=$(",
        "password=a.",
        "-eyJ",
        "://a:",
        "sk-proj-",
        "curl ",
        "bearer a",
        "_KEY=",
        "PASSWORD=(",
        "password) values ('",
        "a,password\n",
        "mysql -p",
        "token:\n ",
        "echo a|--password-stdin ",
        "password\",a:\"",
    ] {
        let (text, start) = (trigger.repeat(10_000), Instant::now());
        mask(&text);
        assert!(start.elapsed() < Duration::from_secs(20), "{trigger}");
    }
}

proptest! {
    #[test]
    fn masking_never_panics(text in "(token|password|密码|mysql -p|htpasswd |kind: Secret|data:|value|\\) values \\(|[,|│'<>()：\t]|=|:|://|@|\"|\\\\|sk-ant-|PRIVATE KEY-----|\x1b|é|\n| |[a-zA-Z0-9]{1,20}|\\PC){0,30}") {
        mask(&text);
    }
}

/// Asserts that each of `values` is masked in each line of `forms`, where `§` is the value and `⏎` a line
/// break.
fn assert_forms_masked(forms: &str, values: &[&str]) {
    let mut leaks = Vec::new();
    for (form, value) in forms.lines().flat_map(|form| values.iter().map(move |value| (form, value))) {
        let text = form.replace('⏎', "\n").replace('§', value);
        for text in
            [format!("Here it is.\n{text}\nThat is all."), json!(format!("\n{text}")).to_string(), text]
        {
            let masked = mask(&text);
            if (0..=value.len() - 5).any(|index| masked.contains(&value[index..index + 5])) {
                leaks.push(masked.into_owned());
                break;
            }
        }
    }
    assert!(leaks.is_empty(), "{}", leaks.join("\n\n"));
}

const STRONG_PASSWORDS: [&str; 5] =
    ["Gl4cierMoth9", "KiaEdFrRgSnR9c", "bluejay2041", "V!olet#Kiln7", "qwhzkfjdlsmcnvbx"];

#[test]
fn password_is_masked_in_every_common_form() {
    let plain = ["Autumn.Voyage", "purple-otter-juggles-figs", "marmalade", "70412983516642"];
    assert_forms_masked(include_str!("forms/passwords.txt"), &[&STRONG_PASSWORDS[..], &plain].concat());
    assert_forms_masked(include_str!("forms/strong-passwords.txt"), &STRONG_PASSWORDS[..4]);
}

#[test]
fn key_is_masked_in_every_common_form() {
    let keys = [
        generate_random_string("a", 24, ALPHANUMERIC),
        generate_random_string("b", 43, ALPHANUMERIC),
        generate_random_string("c", 32, &ALPHANUMERIC[..26]),
    ];
    assert_forms_masked(include_str!("forms/keys.txt"), &keys.each_ref().map(String::as_str));
}

#[test]
fn unterminated_escape_does_not_hide_start_of_secret() {
    for escape in ["\x1b[", "\x1b\"\n ", "\x1b("] {
        let masked = mask(&format!("PASSWORD=Gl4cier!Moth9 {escape}ghp{}", "_Zq7Lm2Xv9Rt4Kb8Nw3Hc6Yd1Fg5J"))
            .into_owned();
        assert!(!masked.contains("Zq7Lm") && !masked.contains("Moth9"), "{masked:?}");
    }
}

#[test]
fn variable_name_is_masked_only_as_value() {
    let masked = mask("api_key: \"OPENAI_API_KEY\"\n\nThen export OPENAI_API_KEY yourself.");
    assert!(masked.ends_with("export OPENAI_API_KEY yourself."), "{masked}");
}

#[test]
fn password_with_brackets_is_masked_whole() {
    for value in ["Rq8w(Zr5)kT93", "Tq8w{Zr5}kT95", "Uq8w[Zr5]kT96", "Oq8&w<Zr5>kT", "Nq8w<Zr5kT92"] {
        for form in ["DB_PASSWORD=§", "DB_PASSWORD=\"§\"", "password: §"] {
            assert_eq!(mask(&form.replace('§', value)), form.replace('§', "[redacted:password]"));
        }
    }
}

#[test]
fn known_secret_is_masked_with_unicode_escapes() {
    assert_eq!(
        mask(r"C_PASSWORD=Grüße-9Zq!x7 then Gr\u00fc\u00dfe-9Zq!x7"),
        "C_PASSWORD=[redacted:password] then [redacted:secret]"
    );
}
