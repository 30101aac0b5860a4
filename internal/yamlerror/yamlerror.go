// Package yamlerror words the YAML parser's errors for the person who wrote the file.
package yamlerror

import (
	"regexp"
	"strconv"
	"strings"
)

// TwoDocuments is the fault of documents that nothing parts.
const TwoDocuments = "a second document begins with no --- before it, and would be lost; put a line with --- between the two"

var (
	linePrefix = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?`)
	quotation  = regexp.MustCompile("'[^']{2,}' ?|`.*` ?")

	// pasted is what editors, chats and merges leave in a file. The parser
	// stumbles on it, but blames something else.
	pasted = []struct {
		pattern *regexp.Regexp
		problem string
	}{
		{regexp.MustCompile(`(?m)^<<<<<<< `), "the file has merge conflict markers; resolve the conflict"},
		{regexp.MustCompile("(?m)^```"), "the file has a Markdown fence; remove it"},
		{regexp.MustCompile(`(?m)(?:^ *-?|:)\x{A0}`), "there is a non-breaking space; type a plain one"},
	}
)

// Unquote removes what a parser quotes from the file, which may be a password.
func Unquote(message string) string {
	return quotation.ReplaceAllString(message, "")
}

// Describe returns the line of a syntax error in source, its cause and its remedy.
func Describe(err error, source string) (line int, problem string) {
	for _, p := range pasted {
		if at := p.pattern.FindStringIndex(source); at != nil {
			return strings.Count(source[:at[0]], "\n") + 1, p.problem
		}
	}
	match := linePrefix.FindStringSubmatch(err.Error())
	line, _ = strconv.Atoi(match[1])
	switch problem = err.Error()[len(match[0]):]; {
	case strings.Contains(problem, "<document start>"):
		problem = TwoDocuments
	case strings.Contains(problem, "unknown anchor"):
		problem = "an alias in this document names no anchor; quote a value that begins with *"
	case strings.Contains(problem, "UTF-8"), strings.Contains(problem, "control characters"):
		problem = "the file is not UTF-8 text; save it as UTF-8"
	default:
		problem = Unquote(problem) + "; correct the YAML, indent with spaces, and quote a value that holds [ or a colon"
	}
	return max(line, 1), problem
}
