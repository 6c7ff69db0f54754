//! Converts Markdown to HTML that only formats: its raw HTML, links and images become text.

use pulldown_cmark::{
    Alignment, CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd, TextMergeStream,
};

use crate::redaction::Redaction;

/// Converts `markdown` to inert HTML, with its text masked according to `redaction`.
pub fn to_html(markdown: &str, redaction: Redaction) -> String {
    // For each open link, the text to append when it closes.
    let mut url_suffixes = Vec::new();
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    let safe_events = Parser::new_ext(markdown, options).map(|event| match event {
        Event::Html(html) | Event::InlineHtml(html) => Event::Text(html),
        Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))
        }
        // Replies are written for a terminal, which shows every line break.
        Event::SoftBreak => Event::HardBreak,
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
        Event::Start(Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. }) => {
            let is_url_visible = matches!(link_type, LinkType::Autolink | LinkType::Email);
            url_suffixes.push(if is_url_visible { String::new() } else { format!(" ({dest_url})") });
            Event::Text("".into())
        }
        Event::End(TagEnd::Link | TagEnd::Image) => {
            Event::Text(url_suffixes.pop().unwrap_or_default().into())
        }
        // Alignment would be written as a style attribute, which the page's Content Security Policy forbids.
        Event::Start(Tag::Table(columns)) => Event::Start(Tag::Table(vec![Alignment::None; columns.len()])),
        other => other,
    });
    // Removing escapes such as `\_` can reveal a secret that did not match in the source.
    let masked = TextMergeStream::new(safe_events).map(|event| match event {
        Event::Text(text) => Event::Text(redaction.mask_text(&text).into_owned().into()),
        other => other,
    });
    let mut html = String::with_capacity(markdown.len() + 64);
    pulldown_cmark::html::push_html(&mut html, masked);
    html
}
