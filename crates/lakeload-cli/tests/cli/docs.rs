//! Runs the manual's `sh` blocks: each page in one shell, in a fresh folder that holds `examples/`.
//!
//! A line `# => TEXT` in a block says that the block prints TEXT. Port 8080 becomes a free one.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use crate::support::{BINARY, Sandbox, repository};

/// Stops at the first failure, and at the end stops what the page left in the background.
const PRELUDE: &str = r#"set -euo pipefail
trap 'echo "failed: $BASH_COMMAND"' ERR
trap 'for job in $(jobs -p); do kill "$job" 2>/dev/null || true; done; wait' EXIT
"#;

fn pages() -> Vec<PathBuf> {
    let root = repository();
    let docs = fs::read_dir(root.join("docs")).unwrap();
    let docs = docs.map(|entry| entry.unwrap().path());
    let docs = docs.filter(|path| path.extension().is_some_and(|suffix| suffix == "md"));
    docs.chain([root.join("README.md"), root.join("examples/README.md")])
        .collect()
}

fn blocks(page: &str) -> Vec<String> {
    let (mut blocks, mut lines) = (Vec::new(), page.lines());
    while let Some(opening) = lines.find(|line| matches!(line.trim(), "```sh" | "```bash")) {
        let indent = &opening[..opening.len() - opening.trim_start().len()];
        let block = lines.by_ref().take_while(|line| line.trim() != "```");
        blocks.push(
            block
                .flat_map(|line| [line.strip_prefix(indent).unwrap_or(line), "\n"])
                .collect(),
        );
    }
    blocks
}

fn run(page: &str) -> Result<usize, String> {
    let (sandbox, blocks) = (Sandbox::new(), blocks(page));
    let port = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let on_port = |text: &str| text.replace(":8080", &format!(":{port}"));
    let mut script = PRELUDE.to_owned();
    for (index, block) in blocks.iter().enumerate() {
        script += &format!(
            "exec >>{}/{index} 2>&1\n{}",
            sandbox.path("").display(),
            on_port(block)
        );
    }
    sandbox.write("page.sh", script);
    fs::create_dir(sandbox.path("work")).unwrap();
    let mut copy = sandbox.program("cp");
    assert!(
        copy.arg("-R")
            .arg(repository().join("examples"))
            .arg("work")
            .status()
            .unwrap()
            .success()
    );
    let folder = Path::new(BINARY).parent().unwrap().display();
    let mut shell = sandbox.program("bash");
    shell.env(
        "PATH",
        format!("{folder}:{}", std::env::var("PATH").unwrap()),
    );
    let status = shell
        .arg("../page.sh")
        .current_dir(sandbox.path("work"))
        .status()
        .unwrap();

    let printed = |index: usize| fs::read(sandbox.path(&index.to_string())).ok();
    for (index, block) in blocks.iter().enumerate() {
        let output = String::from_utf8_lossy(&printed(index).unwrap_or_default()).into_owned();
        if !status.success() && printed(index + 1).is_none() {
            return Err(format!("this block failed:\n{block}---\n{output}"));
        }
        let mut promised = block.lines().filter_map(|line| line.strip_prefix("# => "));
        if let Some(text) = promised.find(|text| !output.contains(&on_port(text))) {
            return Err(format!(
                "this block did not print {text}:\n{block}---\n{output}"
            ));
        }
    }
    Ok(blocks.len())
}

#[test]
fn every_command_in_the_docs_runs() {
    let results: Vec<_> = std::thread::scope(|scope| {
        let check = |path: PathBuf| {
            let page = fs::read_to_string(&path).unwrap();
            scope.spawn(move || run(&page).map_err(|why| format!("{}: {why}", path.display())))
        };
        let threads: Vec<_> = pages().into_iter().map(check).collect();
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    });
    let failures: Vec<String> = results
        .iter()
        .filter_map(|result| result.clone().err())
        .collect();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    assert!(results.into_iter().flatten().sum::<usize>() > 5);
}

#[test]
fn a_wrong_example_is_caught() {
    assert_eq!(
        run("```sh\nx=1\n```\n```console\nfalse\n```\n```sh\necho $x\n# => 1\n```"),
        Ok(2)
    );
    assert!(run("```sh\nlakeload lod | cat\ntrue\n```\n```sh\ntrue\n```").is_err());
    assert!(run("```sh\necho one\n# => two\n```").is_err());
}
