use std::path::Path;

use super::*;
use crate::api::Target;

async fn open(folder: &Path, max_entries: Option<usize>) -> Result<Journal, JournalError> {
    let backend = Backend::File(folder.to_owned());
    Journal::open(Settings {
        backend,
        max_replay_age: None,
        max_entries,
    })
    .await
}

async fn refusal(folder: &Path) -> String {
    open(folder, None)
        .await
        .err()
        .expect("a refusal")
        .to_string()
}

async fn record(journal: &Journal, name: &str, user: Option<&str>) -> Result<Entry, JournalError> {
    let target = Target::new("", "v1", "secrets").named(name);
    let deliveries = ["east", "west"].map(|member| (member.to_owned(), DeliveryState::Sending));
    let lock = journal.ticket(object_key(&target)).lock().await?;
    let entry = Entry::new(target, "patch", user.map(str::to_owned), deliveries.into());
    lock.record(entry, format!("the value of {name}").as_bytes())
        .await
}

#[tokio::test]
async fn entries_outlive_the_process_in_order_and_sealed() {
    let folder = tempfile::tempdir().unwrap();
    let journal = open(folder.path(), None).await.unwrap();
    for name in ["zebra", "cleared", "aardvark"] {
        let entry = record(&journal, name, None).await.unwrap();
        journal.dismiss(&entry, "east").await.unwrap();
        if name == "cleared" {
            journal.dismiss(&entry, "west").await.unwrap();
        }
    }
    assert!(
        refusal(folder.path())
            .await
            .contains("in use by another kubemeld")
    );
    drop(journal);

    let stored = std::fs::read(folder.path().join(file::NAME)).unwrap();
    assert_eq!(memchr::memmem::find(&stored, b"zebra"), None);
    let journal = open(folder.path(), None).await.unwrap();
    let entries = journal.entries().await.unwrap();
    let listed: Vec<String> = entries.iter().map(ToString::to_string).collect();
    assert_eq!(listed, ["patch secrets zebra", "patch secrets aardvark"]);
    assert_eq!(
        Vec::from_iter(entries[0].deliveries.clone()),
        [("west".to_owned(), DeliveryState::Waiting)]
    );
    assert_eq!(
        journal.work(&entries[0]).await.unwrap(),
        b"the value of zebra"
    );
}

#[tokio::test]
async fn a_file_that_cannot_be_trusted_is_refused_and_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let (path, key) = (
        folder.path().join(file::NAME),
        folder.path().join(file::KEY_NAME),
    );
    record(&open(folder.path(), None).await.unwrap(), "a", None)
        .await
        .unwrap();
    let whole = std::fs::read(&path).unwrap();
    for length in [0, 100, whole.len() / 2, whole.len() - 4096] {
        std::fs::write(&path, &whole[..length]).unwrap();
        assert!(
            refusal(folder.path()).await.contains("is damaged"),
            "{length}"
        );
        assert_eq!(std::fs::metadata(&path).unwrap().len(), length as u64);
    }

    std::fs::write(&path, &whole).unwrap();
    std::fs::write(&key, "x".repeat(32)).unwrap();
    assert!(
        refusal(folder.path())
            .await
            .contains("does not open with journal.key")
    );
    std::fs::remove_file(&key).unwrap();
    assert!(refusal(folder.path()).await.contains("journal.key"));

    let database = redb::Database::open(&path).unwrap();
    let transaction = database.begin_write().unwrap();
    transaction
        .open_table(file::ABOUT)
        .unwrap()
        .insert("format", file::FORMAT + 1)
        .unwrap();
    transaction.commit().unwrap();
    drop(database);
    assert!(refusal(folder.path()).await.contains("newer kubemeld"));
}

#[tokio::test]
async fn one_user_cannot_fill_the_journal() {
    let folder = tempfile::tempdir().unwrap();
    let journal = open(folder.path(), Some(4)).await.unwrap();
    let first = record(&journal, "a", Some("alice")).await.unwrap();
    let second = record(&journal, "b", Some("alice")).await;
    assert!(matches!(
        second,
        Err(JournalError::ShareUsed { entries: 1, .. })
    ));
    for user in [Some("bob"), None, None] {
        record(&journal, "c", user).await.unwrap();
    }
    assert!(matches!(
        record(&journal, "d", None).await,
        Err(JournalError::Full(4))
    ));
    for member in ["east", "west"] {
        journal.dismiss(&first, member).await.unwrap();
    }
    record(&journal, "b", Some("alice")).await.unwrap();
}

#[test]
fn a_sealed_text_opens_only_whole_in_its_place_and_with_its_key() {
    let folder = tempfile::tempdir().unwrap();
    let seal = |key: &str| {
        std::fs::write(folder.path().join("key"), key).unwrap();
        Seal::from_file(&folder.path().join("key"))
    };
    let key = "k".repeat(32);
    let mut sealed = seal(&key).unwrap().close("here", b"content").unwrap();
    let resaved = seal(&format!("\u{feff}{key}\r\n")).unwrap();
    assert_eq!(resaved.open("here", &sealed).unwrap(), b"content");
    assert_eq!(resaved.open("there", &sealed), None);
    assert_eq!(seal(&"j".repeat(32)).unwrap().open("here", &sealed), None);
    sealed[14] ^= 1;
    assert_eq!(resaved.open("here", &sealed), None);
    assert!(seal("short").is_err());
}
