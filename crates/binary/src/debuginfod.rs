//! A client of debuginfod servers, which shares its cache with elfutils' client.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use tempfile::NamedTempFile;

use crate::build_id;
use crate::elf::ElfFile;

/// An empty file in the cache says that no server had it, and is believed for this long.
const MISS_LASTS: Duration = Duration::from_secs(600);

struct Server {
    url: String,
    /// After one failure the server is left alone, so that a dead one costs one timeout.
    failure: OnceLock<String>,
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
        let path = crate::finder::relative(Path::new(path));
        let path = path.to_str()?;
        let request = format!("source/{}", path.bytes().map(escape).collect::<String>());
        let name = format!("source#{}", path.replace('#', "##").replace('/', "#"));
        self.fetch(id, &request, &name, |_| true)
    }

    fn elf_file(&self, id: &[u8], kind: &str) -> Option<ElfFile> {
        let is_it = |path: &Path| build_id::matches(id, build_id::build_id_of(path).as_deref());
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
        for server in self.servers.iter().filter(|server| server.failure.get().is_none()) {
            match save(&format!("{}/buildid/{id}/{request}", server.url), &path, &is_it) {
                Ok(true) => return Some(path),
                Ok(false) => {}
                Err(error) => drop(server.failure.set(error.to_string())),
            }
        }
        if self.failures().is_empty() {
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

type Failure = Box<dyn std::error::Error>;

/// Gives `false` if the server does not have the file.
fn save(url: &str, path: &Path, is_it: impl Fn(&Path) -> bool) -> Result<bool, Failure> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let mut partial = NamedTempFile::new_in(folder)?;
    if !download(url, partial.as_file_mut())? {
        return Ok(false);
    }
    if !is_it(partial.path()) {
        return Err("it sent a file with another build id".into());
    }
    // A source file's name can be too long for the file system, which is no fault of the server.
    Ok(partial.persist(path).is_ok())
}

#[cfg(feature = "debuginfod")]
fn download(url: &str, into: &mut File) -> Result<bool, Failure> {
    use std::io::Read;

    const LARGEST: u64 = 16 << 30;
    let number = |name| std::env::var(name).ok()?.parse::<u64>().ok().filter(|&it| it > 0);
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
    let body = match config.build().new_agent().get(url).call() {
        Ok(response) => response.into_body().into_reader(),
        Err(ureq::Error::StatusCode(404)) => return Ok(false),
        Err(error) => return Err(error.into()),
    };
    let limit = number("DEBUGINFOD_MAXSIZE").unwrap_or(LARGEST);
    Ok(std::io::copy(&mut body.take(limit.saturating_add(1)), into)? <= limit)
}

#[cfg(not(feature = "debuginfod"))]
fn download(_: &str, _: &mut File) -> Result<bool, Failure> {
    Err("this skidless was built without the debuginfod feature".into())
}
