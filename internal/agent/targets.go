package agent

import (
	"errors"
	"slices"

	"github.com/trueup-dev/trueup/internal/filetree"
	"github.com/trueup-dev/trueup/internal/render"
	"github.com/trueup-dev/trueup/internal/settings"
)

// target is one directory that the configuration asks for.
type target struct {
	entry *settings.Sync
	dir   string
	// unmatched marks the stand-in for a glob that matches nothing.
	unmatched bool
	// stale needs a render; urgent is one of only a few that do.
	stale, urgent bool
	// earlier are the inputs of its last render.
	earlier render.Inputs
}

func entriesOf(config settings.Config, source string) []*settings.Sync {
	var entries []*settings.Sync
	for i, entry := range config.Syncs {
		if entry.Source == source {
			entries = append(entries, &config.Syncs[i])
		}
	}
	return entries
}

// targetsOf returns the directories that a tree gives. Where entries overlap, a
// plain path beats a glob, and a later glob an earlier one.
func targetsOf(tree filetree.Tree, entries []*settings.Sync) ([]target, error) {
	var targets []target
	taken := map[string]bool{}
	add := func(t target) {
		if !taken[t.dir] {
			taken[t.dir], targets = true, append(targets, t)
		}
	}
	for _, entry := range entries {
		if !filetree.IsGlob(entry.Path) {
			add(target{entry: entry, dir: entry.Path})
		}
	}
	for _, entry := range slices.Backward(entries) {
		if !filetree.IsGlob(entry.Path) {
			continue
		}
		dirs, err := filetree.GlobDirs(tree, entry.Path)
		if errors.Is(err, filetree.ErrCorrupt) {
			return nil, err
		}
		// The stand-in's render meets any other error again, and reports it.
		if err != nil || len(dirs) == 0 {
			add(target{entry: entry, dir: entry.Path, unmatched: true})
			continue
		}
		for _, dir := range dirs {
			add(target{entry: entry, dir: dir})
		}
	}
	return targets, nil
}
