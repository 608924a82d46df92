//! A client of debuginfod servers, which shares its cache with elfutils' client.
//!
//! The crates for this bring an asynchronous runtime, or keep a cache of their own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use skidless_atomic_file::AtomicFile;

use crate::build_id;
use crate::elf::ElfFile;

/// An empty file in the cache says that no server had it, and is believed for this long.
const MISS_LASTS: Duration = Duration::from_secs(600);
/// A server that fails this many files in a row is not asked again.
const MOST_STRIKES: u32 = 5;

struct Server {
    url: String,
    /// The first reason why it did not give a file that it may have.
    failure: OnceLock<String>,
    /// How many files in a row it has failed to give.
    strikes: AtomicU32,
}

/// Why a download failed, which decides whether it is tried again.
#[cfg_attr(
    not(feature = "debuginfod"),
    allow(dead_code, reason = "only the HTTP client makes some")
)]
enum Failure {
    /// An error status or a broken transfer.
    Passing(String),
    /// It says nothing about other files.
    TooLarge(u64),
    /// The server is not asked again, so that a dead one costs one timeout.
    Lasting(String),
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::Lasting(error.to_string())
    }
}

impl Server {
    /// Gives `false` if the server does not have the file, and `None` if that is not known.
    fn fetch(&self, request: &str, path: &Path, is_it: impl Fn(&Path) -> bool) -> Option<bool> {
        if self.strikes.load(Ordering::Relaxed) >= MOST_STRIKES {
            return None;
        }
        let attempt = || save(&format!("{}/buildid/{request}", self.url), path, &is_it);
        let mut result = attempt();
        for retry in 1..=setting("DEBUGINFOD_RETRY_LIMIT").unwrap_or(2) {
            if let Err(Failure::Passing(_)) = result {
                std::thread::sleep(Duration::from_millis(100 * retry.min(10)));
                result = attempt();
            } else {
                break;
            }
        }
        let (why, strikes) = match result {
            Ok(found) => {
                self.strikes.store(0, Ordering::Relaxed);
                return Some(found);
            }
            Err(Failure::Passing(why)) => (why, 1),
            Err(Failure::TooLarge(limit)) => {
                (format!("a file is larger than DEBUGINFOD_MAXSIZE ({limit} bytes)"), 0)
            }
            Err(Failure::Lasting(why)) => (why, MOST_STRIKES),
        };
        self.strikes.fetch_add(strikes, Ordering::Relaxed);
        self.failure.get_or_init(|| why);
        None
    }
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok()?.trim().parse().ok()
}

pub(crate) struct Servers {
    servers: Vec<Server>,
    cache: PathBuf,
}

impl Servers {
    pub fn new(urls: &[String], cache: Option<PathBuf>) -> Self {
        let cache = cache.or_else(|| urls.first().and_then(|_| usual_cache()));
        let server = |url: &String| {
            let url = url.trim_end_matches('/').trim_end_matches("/buildid").to_owned();
            let homeless =
                || "there is no folder for downloads; set DEBUGINFOD_CACHE_PATH".to_owned();
            Server {
                url,
                failure: cache.as_ref().map_or_else(|| homeless().into(), |_| OnceLock::new()),
                strikes: if cache.is_some() { 0 } else { MOST_STRIKES }.into(),
            }
        };
        // The variable can also hold settings, such as `ima:enforcing`.
        let servers = urls.iter().filter(|url| !url.starts_with("ima:")).map(server).collect();
        Self { servers, cache: cache.unwrap_or_default() }
    }

    pub fn failures(&self) -> Vec<String> {
        let describe = |it: &Server| Some(format!("{}: {}", it.url, it.failure.get()?));
        self.servers.iter().filter_map(describe).collect()
    }

    pub fn debug_file(&self, id: &[u8]) -> Option<ElfFile> {
        self.elf_file(id, "debuginfo")
    }

    pub fn executable(&self, id: &[u8]) -> Option<ElfFile> {
        self.elf_file(id, "executable")
    }

    pub fn source(&self, id: &[u8], path: &str) -> Option<PathBuf> {
        let escape = |byte: u8| match byte {
            _ if byte.is_ascii_alphanumeric() || b"/-._~".contains(&byte) => {
                char::from(byte).into()
            }
            _ => format!("%{byte:02X}"),
        };
        let path = crate::file::relative(Path::new(path));
        let path = path.to_str()?;
        let request = format!("source/{}", path.bytes().map(escape).collect::<String>());
        let name = format!("source#{}", path.replace('#', "##").replace('/', "#"));
        self.fetch(id, &request, &name, |_| true)
    }

    fn elf_file(&self, id: &[u8], kind: &str) -> Option<ElfFile> {
        let is_it = |path: &Path| build_id::matches(id, crate::build_id_of(path).as_deref());
        // The shortest spelling is the one without an old recording's padding.
        let unpadded = build_id::spellings(id).min_by_key(Vec::len).filter(|_| id.len() <= 20);
        ElfFile::open(&self.fetch(unpadded.as_deref().unwrap_or(id), kind, kind, is_it)?).ok()
    }

    fn fetch(
        &self,
        id: &[u8],
        request: &str,
        name: &str,
        is_it: impl Fn(&Path) -> bool,
    ) -> Option<PathBuf> {
        self.servers.first()?;
        let id = crate::build_id_text(id);
        let path = self.cache.join(&id).join(name);
        if let Ok(cached) = path.metadata() {
            if cached.len() > 0 && is_it(&path) {
                return Some(path);
            }
            let age = cached.modified().ok().and_then(|time| time.elapsed().ok());
            if cached.len() == 0 && age.is_some_and(|age| age < MISS_LASTS) {
                return None;
            }
        }
        let mut is_missing = true;
        for server in &self.servers {
            match server.fetch(&format!("{id}/{request}"), &path, &is_it) {
                Some(true) => return Some(path),
                answer => is_missing &= answer.is_some(),
            }
        }
        if is_missing {
            let _ = File::create_new(&path).or_else(|_| {
                fs::remove_file(&path)?;
                File::create_new(&path)
            });
        }
        None
    }
}

fn usual_cache() -> Option<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let in_home = |name| Some(variable("HOME")?.join(name));
    variable("DEBUGINFOD_CACHE_PATH")
        .or_else(|| in_home(".debuginfod_client_cache").filter(|it| it.is_dir()))
        .or_else(|| {
            Some(variable("XDG_CACHE_HOME").or(in_home(".cache"))?.join("debuginfod_client"))
        })
}

/// Gives `false` if the server does not have the file.
fn save(url: &str, path: &Path, is_it: impl Fn(&Path) -> bool) -> Result<bool, Failure> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let partial = AtomicFile::new_in(folder)?;
    if !download(url, &mut partial.file().try_clone()?)? {
        return Ok(false);
    }
    if !is_it(&partial.path()) {
        return Err(Failure::Lasting("it sent a file with another build id".into()));
    }
    // A source file's name can be too long for the file system, which is no fault of the server.
    Ok(partial.commit(path).is_ok())
}

#[cfg(feature = "debuginfod")]
fn download(url: &str, into: &mut File) -> Result<bool, Failure> {
    use std::io::{ErrorKind, Read};

    const BROKEN: [ErrorKind; 2] = [ErrorKind::UnexpectedEof, ErrorKind::ConnectionReset];
    const LARGEST: u64 = 16 << 30;
    let number = |name| setting(name).filter(|&it| it > 0);
    let seconds = |seconds: u64| Some(Duration::from_secs(seconds.min(u32::MAX.into())));
    let patience = number("DEBUGINFOD_TIMEOUT").unwrap_or(90);
    // Deprecated only for its lack of post-quantum key exchange.
    #[allow(deprecated)]
    let provider = rustls::crypto::ring::default_provider();
    let tls = ureq::tls::TlsConfig::builder().unversioned_rustls_crypto_provider(provider.into());
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_resolve(seconds(patience.min(10)))
        .timeout_connect(seconds(patience.min(10)))
        .timeout_recv_response(seconds(patience))
        .timeout_global(seconds(number("DEBUGINFOD_MAXTIME").unwrap_or(900)));
    let limit = number("DEBUGINFOD_MAXSIZE").unwrap_or(LARGEST);
    let failure = |error| match error {
        // A server's answer to the header below.
        ureq::Error::StatusCode(406) => Failure::TooLarge(limit),
        ureq::Error::StatusCode(_) => Failure::Passing(error.to_string()),
        ureq::Error::Io(ref cause) if BROKEN.contains(&cause.kind()) => {
            Failure::Passing(error.to_string())
        }
        _ => Failure::Lasting(error.to_string()),
    };
    let request = config.build().new_agent().get(url).header("X-DEBUGINFOD-MAXSIZE", limit);
    let body = match request.call() {
        Err(ureq::Error::StatusCode(404)) => return Ok(false),
        response => response.map_err(failure)?.into_body(),
    };
    let fits = body.content_length().is_none_or(|size| size <= limit);
    let copy = || std::io::copy(&mut body.into_reader().take(limit.saturating_add(1)), into);
    match fits.then(copy).transpose().map_err(|error| failure(error.into()))? {
        Some(size) if size <= limit => Ok(true),
        _ => Err(Failure::TooLarge(limit)),
    }
}

#[cfg(not(feature = "debuginfod"))]
fn download(_: &str, _: &mut File) -> Result<bool, Failure> {
    Err(Failure::Lasting("this skidless was built without the debuginfod feature".into()))
}
