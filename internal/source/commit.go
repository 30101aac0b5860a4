package source

import (
	"maps"
	"slices"
	"time"

	gitobject "github.com/go-git/go-git/v5/plumbing/object"
)

// Commit is what a shallow fetch shows of a commit's position in history.
type Commit struct {
	Hash    string    `json:"hash"`
	Time    time.Time `json:"time"`
	Parents []string  `json:"parents,omitempty"`
	// Earlier are the abbreviated hashes of commits that the source was at before, newest first.
	Earlier []string `json:"earlier,omitempty"`
}

func newCommit(commit *gitobject.Commit) Commit {
	c := Commit{Hash: commit.Hash.String(), Time: commit.Committer.When.UTC()}
	for _, parent := range commit.ParentHashes {
		c.Parents = append(c.Parents, parent.String())
	}
	return c
}

// isBehind goes by parentage where that is known, as clocks differ. Commit times have
// a resolution of one second, so an equal time counts as older.
func (c Commit) isBehind(other Commit) bool {
	if c.Hash == other.Hash || slices.Contains(c.Parents, other.Hash) {
		return false
	}
	isEarlier := func(hash string) bool {
		return slices.Contains(other.Parents, hash) || slices.Contains(other.Earlier, abbreviate(hash))
	}
	// A new commit on top of an earlier one is a force-push from a stale clone.
	isFork := len(c.Parents) > 0 && !slices.ContainsFunc(c.Parents, func(hash string) bool { return !isEarlier(hash) })
	return isFork || slices.Contains(other.Parents, c.Hash) || !c.Time.After(other.Time)
}

func abbreviate(hash string) string { return hash[:min(len(hash), 10)] }

// Commits holds a revision's commit under ".", and that of each submodule under its directory.
type Commits map[string]Commit

// IsRewindOf reports whether the repository or one of its submodules is at an older commit than in previous.
func (c Commits) IsRewindOf(previous Commits) bool {
	for dir, commit := range c {
		if before, found := previous[dir]; found && commit.isBehind(before) {
			return true
		}
	}
	return false
}

// WithHistory returns the commits with those of previous added to their Earlier.
func (c Commits) WithHistory(previous Commits) Commits {
	const maxEarlier = 100
	merged := maps.Clone(c)
	for dir, commit := range merged {
		before, found := previous[dir]
		if commit.Earlier = before.Earlier; found && before.Hash != commit.Hash {
			commit.Earlier = slices.Concat([]string{abbreviate(before.Hash)}, before.Earlier[:min(len(before.Earlier), maxEarlier-1)])
		}
		merged[dir] = commit
	}
	return merged
}
