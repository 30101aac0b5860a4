package render

import (
	"regexp"
	"slices"
	"strings"
)

// emptyList matches what kubectl get prints when it finds no object.
var emptyList = regexp.MustCompile(`(?s)\A(?:\W*apiVersion\W+v1)?\W*(?:items\W+\[\s*\]\W+kind\W+List|kind\W+List\W+items\W+\[\s*\])(?:\W+metadata\W+resourceVersion)?\W*\z`)

// isEmptyFile reports whether content has only whitespace. In a manifest, comments and empty documents do not count either.
func isEmptyFile(name string, content []byte) bool {
	const maxEmptyListSize = 256
	// What cannot be decoded fails the render.
	text, _ := decode(content)
	if !isManifest(name) {
		return strings.TrimSpace(text) == ""
	}
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		if line = strings.TrimSpace(line); !slices.Contains([]string{"", "---", "...", "{}", "[]", "null", "~"}, line) {
			return len(text) <= maxEmptyListSize && emptyList.MatchString(text)
		}
	}
	return true
}

// ListEmptyFiles returns the inputs that have no content, links to nothing included, in order.
// A file of a remote has the prefix "remote:" and no version, so that it keeps its name when the remote moves.
func (in Inputs) ListEmptyFiles() []string {
	var files []string
	for _, part := range in.parts {
		files = append(files, part.emptyFiles...)
	}
	slices.Sort(files)
	return slices.Compact(files)
}
