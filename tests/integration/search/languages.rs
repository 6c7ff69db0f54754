//! Queries in languages other than English.

use super::ranking::{archive_conversations, assert_ranks_higher, rank_conversations};
use crate::support::*;

/// Asserts that each query of `cases` finds its own text first.
#[track_caller]
fn assert_texts_are_found(cases: &[(&str, &[&str])]) -> Home {
    let home = Home::new();
    for (number, (text, _)) in (1..).zip(cases) {
        TranscriptBuilder::new(number).prompt(text).save(&home);
    }
    home.ingest();
    let mut failed_queries: Vec<&str> = Vec::new();
    for (number, (_, queries)) in (1..).zip(cases) {
        failed_queries.extend(
            queries.iter().filter(|query| rank_conversations(&home, &[query]).first() != Some(&number)),
        );
    }
    assert!(failed_queries.is_empty(), "{failed_queries:?}");
    home
}

#[test]
fn chinese_and_japanese_queries_need_no_spaces() {
    let home = assert_texts_are_found(&[
        ("部署脚本在凌晨超时了，请检查证书配置", &["部署超时", "为什么部署脚本会超时", "证书配置错误"]),
        ("给订单列表加上分页，用redis做缓存", &["订单分页怎么做", "redis缓存"]),
        (
            "ビルドのキャッシュが古いので削除してください",
            &["キャッシュ削除", "古いビルドを削除した", "ビルドキャッシュ"],
        ),
        ("認証トークンの期限を延ばす", &["トークン期限切れ"]),
    ]);
    for query in ["天气预报查询", "\"部署超时\""] {
        assert_eq!(rank_conversations(&home, &[query]), [0; 0], "{query}");
    }
    assert_eq!(rank_conversations(&home, &["--exact", "部署超时"]), [0; 0]);
}

#[test]
fn verbatim_chinese_text_ranks_above_its_words() {
    assert_ranks_higher(
        "部署超时",
        &|transcript| transcript.prompt("你好").reply("昨天部署超时了"),
        &|transcript| transcript.prompt("超时的部署").reply("超时与部署"),
    );
}

#[test]
fn words_match_their_inflections_in_snowball_languages() {
    assert_texts_are_found(&[
        ("Die Verbindungen schlagen mit alten Dateien fehl", &["Verbindung", "Datei"]),
        ("Déployez les services", &["déployer", "déployé"]),
        ("Revisa las configuraciones que borramos", &["configuración", "borrar"]),
        ("As atualizações não rodaram", &["atualização"]),
        ("Controlla le chiamate della funzione", &["chiamata", "funzioni"]),
        ("De bestanden zijn niet opgeslagen", &["bestand"]),
        ("Filerna är inte sparade", &["spara"]),
        ("Tiedostossa ei ole rivejä", &["tiedosto"]),
        ("Bu dosyaları sil", &["dosya"]),
        ("Ошибки при сборке нового образа", &["ошибка", "сборка", "новый"]),
        ("Έλεγχος των αρχείων", &["αρχείο"]),
        ("حذف الملفات", &["ملف"]),
    ]);
}

#[test]
fn english_words_are_not_stemmed_in_other_languages() {
    let home =
        archive_conversations([&|transcript| transcript.prompt("The planet has a server and a porter")]);
    for query in ["plan", "port"] {
        assert_eq!(rank_conversations(&home, &[query]), [0; 0], "{query}");
    }
}

#[test]
fn frequent_word_matches_inflections_in_language_of_its_passages() {
    let home = archive_conversations([
        &|transcript| {
            (0..20).fold(transcript, |transcript, index| {
                transcript.prompt(&format!("Datei {index} ist nicht da"))
            })
        },
        &|transcript| transcript.prompt("Die Dateien fehlen"),
    ]);
    assert_eq!(rank_conversations(&home, &["Datei"]), [1, 2]);
}
