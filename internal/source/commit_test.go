package source

import (
	"testing"
	"time"
)

func TestIsRewindOf(t *testing.T) {
	newCommit := func(hash string, second int64, parents ...string) Commit {
		return Commit{Hash: hash, Time: time.Unix(second, 0), Parents: parents}
	}
	previous := Commits{".": newCommit("b", 100, "a"), "vendor": newCommit("m", 50)}.WithHistory(Commits{".": newCommit("old", 10)})
	for name, c := range map[string]struct {
		present  Commits
		expected bool
	}{
		"same commit":                 {previous, false},
		"later commit":                {Commits{".": newCommit("d", 101, "c")}, false},
		"child from a slow clock":     {Commits{".": newCommit("c", 90, "b")}, false},
		"earlier commit":              {Commits{".": newCommit("x", 99)}, true},
		"unrelated commit, same time": {Commits{".": newCommit("x", 100)}, true},
		"parent from a fast clock":    {Commits{".": newCommit("a", 110)}, true},
		"child of an earlier commit":  {Commits{".": newCommit("x", 110, "old")}, true},
		"merge of an earlier commit":  {Commits{".": newCommit("x", 110, "old", "c")}, false},
		"submodule goes back":         {Commits{".": newCommit("c", 101, "b"), "vendor": newCommit("l", 40)}, true},
		"new submodule":               {Commits{".": newCommit("c", 101, "b"), "other": newCommit("l", 40)}, false},
		"local directory":             {nil, false},
	} {
		if actual := c.present.IsRewindOf(previous); actual != c.expected {
			t.Errorf("%s: IsRewindOf is %t, expected %t", name, actual, c.expected)
		}
	}
}
