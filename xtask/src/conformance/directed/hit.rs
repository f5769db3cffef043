//! HIT headers: the comment in each of AMD's directed tests that says how to build and run it.
//! `tests/hit/HIT.cmake` of the same source defines them.

/// The words that each start a list of a line's options.
const KEYWORDS: [&str; 9] = [
    "HIPCC_OPTIONS",
    "CLANG_OPTIONS",
    "NVCC_OPTIONS",
    "LINK_OPTIONS",
    "DEPENDS",
    "EXCLUDE_HIP_PLATFORM",
    "EXCLUDE_HIP_RUNTIME",
    "EXCLUDE_HIP_COMPILER",
    "EXCLUDE_HIP_LIB_TYPE",
];

/// What a header asks for on AMD's platform, with clang and a shared runtime.
#[derive(Debug, Default, PartialEq)]
pub struct Header {
    /// Command lines, in order, with `%hc` for hipcc, `%S` for the source's folder, and so on.
    pub builds: Vec<Vec<String>>,
    /// Each a program's name and its arguments.
    pub runs: Vec<Vec<String>>,
}

impl Header {
    pub fn parse(file: &str, text: &str) -> Self {
        let stem = file.rsplit_once('.').map_or(file, |(stem, _)| stem);
        let (mut header, mut excluded) = (Self::default(), Vec::new());
        for (kind, line) in text.lines().filter_map(|l| l.strip_prefix(" * ")?.split_once(':')) {
            let line = line.replace("%s", file).replace("%t", stem);
            let line = Line(line.split_whitespace().map(String::from).collect());
            let Some((target, rest)) = line.head().split_first() else { continue };
            match kind {
                "BUILD" | "BUILD_CMD" if line.is_excluded() => excluded.push(target.clone()),
                "BUILD" => header.builds.push(line.hipcc(target, rest)),
                "BUILD_CMD" => header.builds.push(rest.into()),
                _ if line.is_excluded() || excluded.contains(target) => {}
                "TEST" => header.runs.push(line.head().into()),
                "TEST_NAMED" => {
                    header.runs.push([std::slice::from_ref(target), &rest[1..]].concat())
                }
                _ => {}
            }
        }
        header
    }
}

struct Line(Vec<String>);

impl Line {
    fn head(&self) -> &[String] {
        until_keyword(&self.0)
    }

    fn list(&self, keyword: &str) -> impl Iterator<Item = &String> {
        self.0.split(move |word| word == keyword).skip(1).flat_map(until_keyword)
    }

    fn is_excluded(&self) -> bool {
        self.list("EXCLUDE_HIP_PLATFORM").any(|platform| platform == "amd" || platform == "all")
            || self.list("EXCLUDE_HIP_RUNTIME").any(|runtime| runtime == "rocclr")
    }

    fn hipcc(&self, target: &str, sources: &[String]) -> Vec<String> {
        let options = ["HIPCC_OPTIONS", "CLANG_OPTIONS", "LINK_OPTIONS"];
        let mut words = ["%hc", "-o", target].map(String::from).to_vec();
        words.extend(sources.iter().map(|source| format!("%S/{source}")));
        words.extend(options.into_iter().flat_map(|keyword| self.list(keyword)).cloned());
        words
    }
}

fn until_keyword(words: &[String]) -> &[String] {
    words.split(|word| KEYWORDS.contains(&&**word)).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> [Vec<String>; 2] {
        let header = Header::parse("a.cpp", text);
        [header.builds, header.runs].map(|lines| lines.iter().map(|line| line.join(" ")).collect())
    }

    #[test]
    fn takes_the_options_and_tests_of_amds_platform() {
        let [builds, runs] = parse(
            "/* HIT_START
 * BUILD_CMD: k.code %hc --genco %S/k.cpp -o k.code EXCLUDE_HIP_PLATFORM nvidia
 * BUILD: %t %s ../b.cpp NVCC_OPTIONS -rdc=true LINK_OPTIONS -lrt HIPCC_OPTIONS -O1
 * TEST: %t
 * TEST_NAMED: %t  a-second --tests 2 EXCLUDE_HIP_LIB_TYPE static
 * TEST: %t --tests 3 EXCLUDE_HIP_PLATFORM nvidia EXCLUDE_HIP_RUNTIME rocclr
 * Note: not a test",
        );
        assert_eq!(
            builds,
            ["%hc --genco %S/k.cpp -o k.code", "%hc -o a %S/a.cpp %S/../b.cpp -O1 -lrt"]
        );
        assert_eq!(runs, ["a", "a --tests 2"]);
    }

    #[test]
    fn an_excluded_program_has_no_tests() {
        let text = " * BUILD: %t %s EXCLUDE_HIP_PLATFORM nvidia amd\n * TEST: %t";
        assert_eq!(Header::parse("a.cpp", text), Header::default());
    }
}
