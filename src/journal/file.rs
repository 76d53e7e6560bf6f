//! The journal of one process: `journal.redb` in the state folder, sealed with `journal.key`.
//!
//! Commits block, so one thread makes them, and puts all that are waiting into one. A file that
//! cannot be read whole stops the start: it may hold writes that were acknowledged.

use std::collections::HashSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use redb::{Database, DatabaseError, ReadableDatabase, ReadableTable, TableDefinition};
use tokio::sync::oneshot;

use super::seal::Seal;
use super::{Entry, JournalError, format};

pub(super) const NAME: &str = "journal.redb";
pub(super) const KEY_NAME: &str = "journal.key";
/// A file has the first format until it gets an entry of a rollout, so that going back to a release
/// without stages stays possible for those who use none.
const FIRST_FORMAT: u64 = 1;
pub(super) const FORMAT: u64 = 2;
pub(super) const ABOUT: TableDefinition<&str, u64> = TableDefinition::new("about");
const ENTRIES: TableDefinition<&str, &[u8]> = TableDefinition::new("entries");
const WORK: TableDefinition<&str, &[u8]> = TableDefinition::new("work");
const CACHE: usize = 1 << 20;

pub(super) struct File {
    path: PathBuf,
    seal: Seal,
    jobs: Option<mpsc::Sender<Job>>,
    keeper: Option<std::thread::JoinHandle<()>>,
}

struct Job {
    id: String,
    task: Task,
    /// Carries the work for a read.
    done: oneshot::Sender<Result<Option<Vec<u8>>, String>>,
}

enum Task {
    Put {
        entry: Vec<u8>,
        work: Option<Vec<u8>>,
        is_of_rollout: bool,
    },
    Remove,
    Read,
}

impl File {
    pub(super) async fn open(folder: PathBuf) -> Result<(Self, Vec<Entry>), JournalError> {
        let path = folder.join(NAME);
        let opened = tokio::task::spawn_blocking(move || Self::load(&folder)).await;
        opened.unwrap_or_else(|_| Err(damaged(&path, "it cannot be parsed")))
    }

    fn load(folder: &Path) -> Result<(Self, Vec<Entry>), JournalError> {
        let (path, key) = (folder.join(NAME), folder.join(KEY_NAME));
        if !path.exists() {
            create(folder).map_err(|error| unwritable(&path, error))?;
        }
        let database = open(&path).map_err(|error| match error {
            DatabaseError::DatabaseAlreadyOpen => JournalError::InUse(path.clone()),
            other => damaged(&path, other),
        })?;
        let sealed = read_all(&database).map_err(|error| damaged(&path, error))?;
        let sealed = sealed.ok_or_else(|| JournalError::Newer(path.clone()))?;
        if sealed.is_empty() && !key.exists() {
            create_key(folder).map_err(|error| unwritable(&key, error))?;
        }
        let seal = Seal::from_file(&key)?;
        let entries = sealed.iter().map(|(id, sealed)| {
            let entry = seal.open(id, sealed).and_then(|json| format::decode(&json));
            entry.ok_or_else(|| damaged(&path, format!("an entry does not open with {KEY_NAME}")))
        });
        let entries = entries.collect::<Result<_, _>>()?;

        let (jobs, queue) = mpsc::channel();
        let keeper = Keeper {
            path: path.clone(),
            database: Some(database),
            refused: HashSet::new(),
        };
        let keeper = std::thread::Builder::new()
            .name("journal".to_owned())
            .spawn(move || keeper.run(&queue));
        let keeper = Some(keeper.map_err(|error| unwritable(&path, error))?);
        Ok((
            Self {
                path,
                seal,
                jobs: Some(jobs),
                keeper,
            },
            entries,
        ))
    }

    /// `work` is given once, with a new entry.
    pub(super) async fn put(&self, entry: &Entry, work: Option<&[u8]>) -> Result<(), JournalError> {
        let seal = |place: &str, content: &[u8]| {
            let sealed = self.seal.close(place, content);
            sealed.ok_or_else(|| JournalError::Unreadable(entry.id.clone()))
        };
        let task = Task::Put {
            entry: seal(&entry.id, &format::encode(entry))?,
            work: work
                .map(|work| seal(&work_place(entry), work))
                .transpose()?,
            is_of_rollout: entry.staging.is_some(),
        };
        self.run(entry, task).await.map(drop)
    }

    pub(super) async fn remove(&self, entry: &Entry) -> Result<(), JournalError> {
        self.run(entry, Task::Remove).await.map(drop)
    }

    pub(super) async fn work(&self, entry: &Entry) -> Result<Vec<u8>, JournalError> {
        let sealed = self.run(entry, Task::Read).await?;
        let work = sealed.and_then(|sealed| self.seal.open(&work_place(entry), &sealed));
        work.ok_or_else(|| JournalError::Unreadable(entry.id.clone()))
    }

    async fn run(&self, entry: &Entry, task: Task) -> Result<Option<Vec<u8>>, JournalError> {
        let (done, result) = oneshot::channel();
        if let Some(jobs) = &self.jobs {
            // If the thread has ended, the job is dropped and the result says so.
            let _ = jobs.send(Job {
                id: entry.id.clone(),
                task,
                done,
            });
        }
        let result = result
            .await
            .map_err(|_| damaged(&self.path, "its thread has stopped"))?;
        result.map_err(|problem| unwritable(&self.path, problem))
    }
}

/// Waits until the file is closed, so that it can be opened again.
impl Drop for File {
    fn drop(&mut self) {
        self.jobs = None;
        if let Some(keeper) = self.keeper.take() {
            let _ = keeper.join();
        }
    }
}

fn work_place(entry: &Entry) -> String {
    format!("{}/work", entry.id)
}

struct Keeper {
    path: PathBuf,
    /// `None` after a failure, which the database answers every later call with.
    database: Option<Database>,
    /// New entries whose commit failed, yet may be on the disk. Their writes were refused.
    refused: HashSet<String>,
}

impl Keeper {
    fn run(mut self, queue: &mpsc::Receiver<Job>) {
        while let Ok(first) = queue.recv() {
            let jobs: Vec<Job> = [first].into_iter().chain(queue.try_iter()).collect();
            let mut results = self
                .commit(&jobs)
                .map(Vec::into_iter)
                .map_err(|error| error.to_string());
            for job in jobs {
                if results.is_err() && matches!(job.task, Task::Put { work: Some(_), .. }) {
                    self.refused.insert(job.id);
                }
                let result = results.as_mut().map(|each| each.next().flatten());
                let _ = job.done.send(result.map_err(|problem| problem.clone()));
            }
        }
    }

    fn commit(&mut self, jobs: &[Job]) -> Result<Vec<Option<Vec<u8>>>, redb::Error> {
        let database = match self.database.take() {
            Some(database) => database,
            None => open(&self.path)?,
        };
        let transaction = database.begin_write()?;
        let mut results = Vec::new();
        {
            let mut entries = transaction.open_table(ENTRIES)?;
            let mut works = transaction.open_table(WORK)?;
            let removed = jobs.iter().filter(|job| matches!(job.task, Task::Remove));
            for id in removed.map(|job| &job.id).chain(&self.refused) {
                entries.remove(id.as_str())?;
                works.remove(id.as_str())?;
            }
            for Job { id, task, .. } in jobs {
                if let Task::Put {
                    entry,
                    work,
                    is_of_rollout,
                } = task
                {
                    if *is_of_rollout {
                        transaction.open_table(ABOUT)?.insert("format", FORMAT)?;
                    }
                    entries.insert(id.as_str(), entry.as_slice())?;
                    if let Some(work) = work {
                        works.insert(id.as_str(), work.as_slice())?;
                    }
                }
                results.push(match task {
                    Task::Read => works.get(id.as_str())?.map(|work| work.value().to_vec()),
                    Task::Put { .. } | Task::Remove => None,
                });
            }
        }
        transaction.commit()?;
        self.refused.clear();
        self.database = Some(database);
        Ok(results)
    }
}

fn open(path: &Path) -> Result<Database, DatabaseError> {
    Database::builder()
        .set_cache_size(CACHE)
        .set_check_integrity_on_open(true)
        .open(path)
}

type Sealed = Vec<(String, Vec<u8>)>;

/// `None` if the format is a later one.
fn read_all(database: &Database) -> Result<Option<Sealed>, redb::Error> {
    let transaction = database.begin_read()?;
    let about = transaction.open_table(ABOUT)?;
    let format = about.get("format")?;
    if format.is_some_and(|format| format.value() > FORMAT) {
        return Ok(None);
    }
    let mut sealed = Vec::new();
    for row in transaction.open_table(ENTRIES)?.iter()? {
        let (id, entry) = row?;
        sealed.push((id.value().to_owned(), entry.value().to_vec()));
    }
    Ok(Some(sealed))
}

/// The file appears whole or not at all, so an empty one is known to have been cut short.
fn create(folder: &Path) -> Result<(), redb::Error> {
    let file = tempfile::NamedTempFile::new_in(folder)?;
    let database = Database::builder()
        .set_cache_size(CACHE)
        .create(file.path())?;
    let transaction = database.begin_write()?;
    transaction
        .open_table(ABOUT)?
        .insert("format", FIRST_FORMAT)?;
    transaction.open_table(ENTRIES)?;
    transaction.commit()?;
    drop(database);
    Ok(publish(file, folder, NAME)?)
}

fn create_key(folder: &Path) -> std::io::Result<()> {
    let mut secret = [0_u8; 32];
    aws_lc_rs::rand::fill(&mut secret).map_err(std::io::Error::other)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(secret.map(|byte| format!("{byte:02x}")).concat().as_bytes())?;
    publish(file, folder, KEY_NAME)
}

/// A temporary file can be read only by its owner.
fn publish(file: tempfile::NamedTempFile, folder: &Path, name: &str) -> std::io::Result<()> {
    file.as_file().sync_all()?;
    file.persist_noclobber(folder.join(name))?;
    #[cfg(unix)]
    std::fs::File::open(folder)?.sync_all()?;
    Ok(())
}

fn damaged(path: &Path, problem: impl ToString) -> JournalError {
    JournalError::Damaged {
        path: path.to_owned(),
        problem: problem.to_string(),
    }
}

fn unwritable(path: &Path, problem: impl ToString) -> JournalError {
    JournalError::Unwritable {
        path: path.to_owned(),
        problem: problem.to_string(),
    }
}
