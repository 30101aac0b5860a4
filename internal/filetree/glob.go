package filetree

import (
	"errors"
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// IsGlob reports whether a path has wildcards.
func IsGlob(pattern string) bool {
	return strings.ContainsAny(pattern, "*?[{")
}

// GlobDirs returns the directories that match a pattern. Wildcards pass over
// dot-directories, and nothing inside a match is matched again.
func GlobDirs(tree Tree, pattern string) ([]string, error) {
	base, _ := doublestar.SplitPattern(pattern)
	depth := strings.Count(pattern, "/") + 1
	unbounded := strings.Contains(pattern, "**")

	var matches []string
	var visit func(dir string) error
	visit = func(dir string) error {
		actual, entry, err := Resolve(tree, dir, func(string, Entry) {})
		// A match that cannot be followed is for its own render to report.
		plausible := entry.Kind == Dir || err != nil
		if plausible && dir != "." && doublestar.MatchUnvalidated(pattern, dir) {
			matches = append(matches, dir)
			return nil
		}
		if err != nil || entry.Kind != Dir {
			return unlessOffPath(err, dir == base)
		}
		if level := strings.Count(dir, "/") + 1; dir != "." && level >= depth && (!unbounded || actual != dir) {
			return nil
		}
		entries, err := tree.List(actual)
		if err != nil {
			return err
		}
		for _, child := range entries {
			hidden := strings.HasPrefix(child.Name, ".") && !strings.Contains("/"+pattern+"/", "/"+child.Name+"/")
			if child.Kind == File || hidden {
				continue
			}
			if err := visit(path.Join(dir, child.Name)); err != nil {
				return err
			}
		}
		return nil
	}
	err := visit(base)
	return matches, err
}

// A stray link or submodule beside the matches does not spoil the glob.
func unlessOffPath(err error, onPath bool) error {
	if onPath || errors.Is(err, ErrCorrupt) {
		return err
	}
	return nil
}
