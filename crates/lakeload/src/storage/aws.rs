//! AWS settings, from a definition, the standard variables and profiles, in that order.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Config, AwsCredentialProvider};
use object_store::{BackoffConfig, ClientConfigKey as Client, RetryConfig};

use super::S3Settings;
use super::runtime::set_up_tls;
use crate::error::{Error, Result, quoted};

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The settings of one section of an AWS config or credentials file.
fn section(text: &str, name: &str) -> Option<HashMap<String, String>> {
    let heading = |line: &str| {
        let title = line.trim().strip_prefix('[')?.split(']').next()?.trim();
        Some(
            title
                .strip_prefix("profile ")
                .unwrap_or(title)
                .trim()
                .to_owned(),
        )
    };
    let mut lines = text.lines();
    lines.find(|line| heading(line).as_deref() == Some(name))?;
    let pairs = lines
        .take_while(|line| heading(line).is_none())
        .filter_map(|line| line.split_once('='))
        .map(|(key, value)| (key.trim().to_lowercase(), value.trim().to_owned()));
    Some(pairs.collect())
}

/// The chosen profile. It has no `Debug`, since it holds keys.
struct Profile {
    name: String,
    values: Option<HashMap<String, String>>,
}

impl Profile {
    fn read() -> Self {
        let name = variable("AWS_PROFILE").unwrap_or_else(|| "default".into());
        let files = [
            ("AWS_CONFIG_FILE", ".aws/config"),
            ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"),
        ];
        let sections = files.into_iter().filter_map(|(setting, default)| {
            let file = variable(setting).map(PathBuf::from);
            let file = file.or_else(|| Some(std::env::home_dir()?.join(default)))?;
            section(&std::fs::read_to_string(file).ok()?, &name)
        });
        let values = sections.reduce(|config, keys| config.into_iter().chain(keys).collect());
        Self { name, values }
    }

    fn get(&self, key: &str) -> Option<String> {
        self.values.as_ref()?.get(key).cloned()
    }

    /// The profile's key id, secret and session token, if it has them.
    fn keys(&self) -> Result<Option<(String, String, Option<String>)>> {
        let name = quoted(&self.name);
        let indirect = [
            "role_arn",
            "sso_session",
            "sso_start_url",
            "credential_process",
        ];
        if let Some(setting) = indirect.iter().find(|key| self.get(key).is_some()) {
            return Err(Error::usage(format!(
                "the AWS profile {name} uses {setting}, which lakeload does not follow: first run \
                 eval \"$(aws configure export-credentials --format env)\""
            )));
        }
        if self.values.is_none() && self.name != "default" {
            return Err(Error::usage(format!(
                "there is no AWS profile {name}: check AWS_PROFILE"
            )));
        }
        let pair = self
            .get("aws_access_key_id")
            .zip(self.get("aws_secret_access_key"));
        Ok(pair.map(|(id, secret)| (id, secret, self.get("aws_session_token"))))
    }
}

/// A client builder with everything but the bucket.
pub(super) fn builder(settings: &S3Settings) -> Result<AmazonS3Builder> {
    set_up_tls();
    let profile = Profile::read();
    let minio = |name: &str| variable(name).filter(|_| settings.minio);
    let mut builder = AmazonS3Builder::from_env().with_retry(RetryConfig {
        backoff: BackoffConfig {
            init_backoff: Duration::from_millis(100),
            max_backoff: Duration::from_secs(2),
            base: 3.0,
        },
        max_retries: 8,
        retry_timeout: Duration::from_secs(90),
    });
    for (key, default) in [(Client::Timeout, "15m"), (Client::ReadTimeout, "2m")] {
        if variable(&format!("AWS_{}", key.as_ref().to_uppercase())).is_none() {
            builder = builder.with_config(Config::Client(key), default);
        }
    }

    let region = (settings.region.clone())
        .or_else(|| variable("AWS_REGION"))
        .or_else(|| variable("AWS_DEFAULT_REGION"))
        .or_else(|| profile.get("region"));
    if let Some(region) = region {
        builder = builder.with_region(region);
    }

    let endpoint = (settings.endpoint.clone())
        .or_else(|| minio("MINIO_ENDPOINT"))
        .or_else(|| variable("AWS_ENDPOINT_URL_S3"))
        .or_else(|| variable("AWS_ENDPOINT_URL"))
        .or_else(|| variable("AWS_ENDPOINT"))
        .or_else(|| profile.get("endpoint_url"));
    let plain = endpoint
        .as_ref()
        .is_some_and(|url| url.starts_with("http://"));
    match endpoint {
        Some(endpoint) => builder = with_endpoint(builder, endpoint, plain)?,
        None if settings.minio => {
            return Err(Error::usage(
                "storage of type minio needs an address: set \"endpoint\" or MINIO_ENDPOINT",
            ));
        }
        None => {}
    }
    // TLS protects the bytes already, so they need not be hashed for the signature.
    builder = builder.with_unsigned_payload(!plain);

    if let Some((id, secret)) = minio("MINIO_ACCESS_KEY_ID").zip(minio("MINIO_SECRET_ACCESS_KEY")) {
        return Ok(with_keys(builder, (id, secret, None)));
    }
    if let Some((id, secret)) = variable("AWS_ACCESS_KEY_ID").zip(variable("AWS_SECRET_ACCESS_KEY"))
    {
        return Ok(with_keys(
            builder,
            (id, secret, variable("AWS_SESSION_TOKEN")),
        ));
    }
    if let Some(keys) = profile.keys()? {
        return Ok(with_keys(builder, keys));
    }
    let role = [
        "AWS_WEB_IDENTITY_TOKEN_FILE",
        "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
        "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
        "AWS_SKIP_SIGNATURE",
    ];
    let disabled =
        variable("AWS_EC2_METADATA_DISABLED").is_some_and(|v| v.eq_ignore_ascii_case("true"));
    // What is left is the instance's role, which is of no use to a server that is not AWS.
    if role.into_iter().all(|name| variable(name).is_none())
        && (disabled || plain || settings.minio)
    {
        return Err(Error::unavailable(
            "no AWS credentials were found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
        ));
    }
    Ok(builder)
}

fn with_endpoint(
    builder: AmazonS3Builder,
    endpoint: String,
    plain: bool,
) -> Result<AmazonS3Builder> {
    let usable = url::Url::parse(&endpoint).is_ok_and(|url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
    });
    if !usable || !endpoint.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(Error::usage(
            "the S3 endpoint must be http://HOST:PORT or https://HOST, with no user or password: check AWS_ENDPOINT_URL",
        ));
    }
    Ok(builder
        .with_config(Config::S3Endpoint, endpoint)
        .with_allow_http(plain)
        // Loading the system's certificates takes longer than a small load.
        .with_config(
            Config::Client(Client::NoSystemCertificates),
            plain.to_string(),
        ))
}

fn with_keys(builder: AmazonS3Builder, keys: (String, String, Option<String>)) -> AmazonS3Builder {
    // A line end pasted with a key would not fit in a header.
    let clean = |text: String| {
        text.chars()
            .filter(char::is_ascii_graphic)
            .collect::<String>()
    };
    let credential = object_store::aws::AwsCredential {
        key_id: clean(keys.0),
        secret_key: keys.1,
        token: keys.2.map(clean),
    };
    let provider = object_store::StaticCredentialProvider::new(credential);
    builder.with_credentials(std::sync::Arc::new(provider))
}

/// The AWS region and credentials from the standard variables and profiles, for signing requests.
pub(crate) fn aws_identity() -> Result<(Option<String>, AwsCredentialProvider)> {
    let builder = builder(&S3Settings::default())?;
    let region = builder.get_config_value(&Config::Region);
    let client = builder.with_bucket_name("none").build();
    let client = client.map_err(|error| Error::usage(format!("wrong AWS settings: {error}")))?;
    Ok((region, client.credentials().clone()))
}

#[cfg(test)]
mod tests {
    use super::section;

    #[test]
    fn a_profile_is_read_from_its_own_section() {
        let text =
            "[default]\nregion = a\n\n[profile work]\r\nRegion=b\r\nkey = x=y\n[other]\nz = 1\n";
        let work = section(text, "work").unwrap();
        assert_eq!(
            (&*work["region"], &*work["key"], work.len()),
            ("b", "x=y", 2)
        );
        assert_eq!(section(text, "default").unwrap()["region"], "a");
        assert!(section(text, "missing").is_none());
    }
}
