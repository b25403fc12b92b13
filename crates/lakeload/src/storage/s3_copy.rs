//! Server-side copies in parts: of any size, and conditional. object_store has neither.

use std::time::Duration;

use object_store::aws::AwsAuthorizer;
use object_store::client::{HttpClient, HttpRequest, HttpRequestBody};
use object_store::multipart::MultipartStore;
use object_store::signer::Signer;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use reqwest::header::HeaderValue;

use super::s3::{Bucket, element};
use super::{Link, Store, block_on, each, http_client};
use crate::error::{Error, Result};

const PART: u64 = 64 << 20;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// What the target must be for a copy to replace it.
#[derive(Clone, Copy)]
pub(super) enum Condition<'a> {
    None,
    Missing,
    Is(&'a str),
}

/// One upload that is being filled by copying.
struct Copy<'a> {
    bucket: &'a Bucket,
    link: &'a Link<'a>,
    http: HttpClient,
    /// The target's URL, with the upload's id as its query.
    url: String,
}

impl Bucket {
    /// False if the condition does not hold. A missing source is `ErrorKind::NotFound`.
    pub(super) fn copy_in_parts(&self, link: &Link<'_>, condition: Condition<'_>) -> Result<bool> {
        let (client, path) = (self.client.clone(), self.path(link.to)?);
        let failed = |error: &dyn std::fmt::Display| self.failed("write", link.to, error);
        let target = path.clone();
        let (mut url, id) = block_on(async move {
            let url = client.signed_url(Method::PUT, &target, Duration::from_secs(1));
            object_store::Result::Ok((url.await?, client.create_multipart(&target).await?))
        })
        .map_err(|error: object_store::Error| failed(&error))?;
        url.set_query(Some(&format!(
            "uploadId={}",
            utf8_percent_encode(&id, ESCAPED)
        )));
        let mut http = http_client().timeout(Duration::from_secs(900));
        if url.scheme() == "http" {
            http = http.tls_certs_only([]);
        }
        let copy = Copy {
            bucket: self,
            link,
            http: HttpClient::new(http.build().map_err(|error| failed(&error))?),
            url: url.into(),
        };
        let copied = copy.run(condition);
        if !matches!(copied, Ok(true)) {
            self.abandon(path, id);
        }
        if copied.is_err() && self.stat(link.from)?.is_none() {
            return Err(Error::not_found(format!(
                "{} is missing",
                self.url(link.from)
            )));
        }
        copied
    }
}

impl Copy<'_> {
    fn run(&self, condition: Condition<'_>) -> Result<bool> {
        let bytes = self.link.bytes;
        let size = PART.max(bytes.div_ceil(10_000));
        let numbers: Vec<u64> = (1..=bytes.div_ceil(size)).collect();
        let segments = self.link.from.path.split('/');
        let source = segments.fold(self.bucket.name.clone(), |path, segment| {
            format!("{path}/{}", utf8_percent_encode(segment, ESCAPED))
        });
        let parts = each(&numbers, 8, |number| {
            let range = format!(
                "bytes={}-{}",
                (number - 1) * size,
                bytes.min(number * size) - 1
            );
            let headers = [
                ("x-amz-copy-source", &*source),
                ("x-amz-copy-source-range", &range),
            ];
            let (_, answer) =
                self.send(Method::PUT, &format!("&partNumber={number}"), &headers, "")?;
            let tag = element(&answer, "ETag").ok_or_else(|| self.failed(&answer))?;
            Ok(format!(
                "<Part><PartNumber>{number}</PartNumber><ETag>{tag}</ETag></Part>"
            ))
        })?;
        let body = format!(
            "<CompleteMultipartUpload>{}</CompleteMultipartUpload>",
            parts.concat()
        );
        let header = match condition {
            Condition::None => None,
            Condition::Missing => Some(("if-none-match", "*")),
            Condition::Is(token) => Some(("if-match", token)),
        };
        match self.send(Method::POST, "", header.as_slice(), &body)? {
            (200, answer) if !answer.contains("<Error>") => Ok(true),
            (404 | 409 | 412, _) if header.is_some() => Ok(false),
            (_, answer) => Err(self.failed(&answer)),
        }
    }

    fn failed(&self, reason: &dyn std::fmt::Display) -> Error {
        self.bucket.failed("write", self.link.to, reason)
    }

    /// Signs and sends a request, again after a server's or the network's failure.
    fn send(
        &self,
        method: Method,
        query: &str,
        headers: &[(&'static str, &str)],
        body: &str,
    ) -> Result<(u16, String)> {
        let mut request = HttpRequest::new(HttpRequestBody::from(body.to_owned()));
        *request.method_mut() = method;
        *request.uri_mut() = format!("{}{query}", self.url)
            .parse()
            .map_err(|e| self.failed(&e))?;
        let length = body.len().to_string();
        for (name, value) in headers.iter().chain(&[("content-length", &*length)]) {
            let value = HeaderValue::from_str(value).map_err(|error| self.failed(&error))?;
            request.headers_mut().insert(*name, value);
        }
        let mut tries = 0;
        loop {
            let answer = block_on(exchange(
                self.bucket.clone(),
                self.http.clone(),
                request.clone(),
            ));
            tries += 1;
            if tries == 5 || matches!(answer, Ok((..500, _))) {
                return answer.map_err(|error| self.failed(&error));
            }
            std::thread::sleep(Duration::from_millis(100 << tries));
        }
    }
}

async fn exchange(
    bucket: Bucket,
    http: HttpClient,
    mut request: HttpRequest,
) -> Result<(u16, String), Box<dyn std::error::Error + Send + Sync>> {
    let credential = bucket.client.credentials().get_credential().await?;
    AwsAuthorizer::new(&credential, "s3", &bucket.region).try_authorize(&mut request, None)?;
    let response = http.execute(request).await?;
    let status = response.status().as_u16();
    let body = response.into_body().bytes().await?;
    Ok((status, String::from_utf8_lossy(&body).into_owned()))
}
