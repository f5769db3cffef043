//! Sums up what `bellpull inspect` prints, which for one library is hundreds of megabytes.

use anyhow::{Context, Result, ensure};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

/// A bundle, or a bare code object.
#[derive(Default)]
pub struct Image {
    pub bundle_bytes: u64,
    pub objects: Vec<Object>,
}

#[derive(Default)]
pub struct Object {
    pub sums: Sums,
    pub loaded_bytes: u64,
    pub most_arguments: u64,
    pub most_argument_bytes: u64,
}

/// Over a code object's kernels. Two readers must agree on these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sums {
    pub kernels: u64,
    /// Of their hashes.
    pub names: u64,
    /// Hidden ones included.
    pub arguments: u64,
    pub vgprs: u64,
    pub lds_bytes: u64,
}

impl Sums {
    pub fn add_kernel(&mut self, name: &str) {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        (self.kernels, self.names) = (self.kernels + 1, self.names.wrapping_add(hasher.finish()));
    }
}

/// It is an error unless every code object can be read.
pub fn read(bellpull: &Path, file: &Path) -> Result<Vec<Image>> {
    let mut inspect =
        Command::new(bellpull).arg("inspect").arg(file).stdout(Stdio::piped()).spawn()?;
    let mut images = Vec::new();
    let mut lines = BufReader::new(inspect.stdout.take().expect("it is piped")).lines();
    let read = lines.try_for_each(|line| add(&mut images, &line?));
    drop(lines);
    let status = inspect.wait()?;
    read?;
    ensure!(status.success(), "inspect failed");
    Ok(images)
}

fn add(images: &mut Vec<Image>, line: &str) -> Result<()> {
    let (label, rest) = line.trim_start().split_once(' ').unwrap_or_default();
    let number = |nth: usize| -> Result<u64> {
        let word = rest.trim_start().split(' ').nth(nth).and_then(|word| word.parse().ok());
        word.with_context(|| format!("inspect says {line:?}"))
    };
    if label == "bundle" {
        images.push(Image { bundle_bytes: number(1)?, objects: Vec::new() });
        return Ok(());
    }
    if images.is_empty() {
        images.push(Image::default());
    }
    let objects = &mut images.last_mut().expect("there is one").objects;
    if !line.starts_with(' ') {
        objects.push(Object { loaded_bytes: number(3)?, ..Object::default() });
    }
    let object = objects.last_mut().context("a kernel comes before any code object")?;
    match label {
        "kernel" | "constructor" | "destructor" => object.sums.add_kernel(rest),
        "registers:" => object.sums.vgprs += number(0)?,
        "memory:" => object.sums.lds_bytes += number(0)?,
        "hidden:" => object.sums.arguments += rest.trim_start().split(' ').count() as u64,
        "arguments:" => {
            let count = rest.matches(',').count() as u64;
            object.sums.arguments += count;
            object.most_arguments = object.most_arguments.max(count);
            object.most_argument_bytes = object.most_argument_bytes.max(number(0)?);
        }
        _ => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kernels_are_summed_and_a_gpu_that_is_not_read_is_an_error() {
        let mut images = Vec::new();
        let kernel = "  kernel k\n    registers: 6 VGPR, 18 SGPR\n    memory:    400 bytes of LDS\n    \
                      arguments: 304 bytes, by_value 0..1, by_value 8..32\n    hidden:    grid_dims\n";
        let text =
            format!("bundle 1: 9 bytes\ngfx1100: code object v5, 70 bytes\n{kernel}{kernel}");
        text.lines().for_each(|line| add(&mut images, line).unwrap());
        let Object { sums, loaded_bytes, most_arguments, .. } = images[0].objects[0];
        assert_eq!([sums.kernels, sums.arguments, sums.vgprs, sums.lds_bytes], [2, 6, 12, 800]);
        assert_eq!([images[0].bundle_bytes, loaded_bytes, most_arguments], [9, 70, 2]);
        add(&mut images, "gfx9999: an unknown GPU").unwrap_err();
    }
}
