package settings

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// Slugify returns the name that a directory's sync would like.
func Slugify(dir string) string {
	if dir == "." {
		return "root"
	}
	return strings.Trim(notInName.ReplaceAllString(strings.ToLower(dir), "-"), "-")
}

// resolveDependencies fills in each sync's Needs.
func (l *loader) resolveDependencies() error {
	syncs := l.config.Syncs
	for i, s := range syncs {
		syncs[i].DependencyIndexes = nil
		for _, name := range s.DependsOn {
			before := len(syncs[i].DependencyIndexes)
			for j, other := range syncs {
				if other.Name == name || other.Path == name || other.Name == "" && !strings.ContainsAny(other.Path, "*?[{") && Slugify(other.Path) == name {
					syncs[i].DependencyIndexes = append(syncs[i].DependencyIndexes, j)
				}
			}
			if len(syncs[i].DependencyIndexes) == before {
				return l.places.newKeyError(fmt.Sprintf("syncs[%d].dependsOn", i),
					"no entry of syncs has the name or the path %q; a directory of a glob needs an entry of its own for this", name)
			}
		}
	}
	return l.checkDependencyCycles()
}

func (l *loader) checkDependencyCycles() error {
	syncs, cleared := l.config.Syncs, map[int]bool{}
	var visit func(trail []int) error
	visit = func(trail []int) error {
		last := trail[len(trail)-1]
		if first := slices.Index(trail, last); first < len(trail)-1 {
			var paths []string
			for _, i := range trail[first:] {
				paths = append(paths, syncs[i].Path)
			}
			return l.places.newKeyError(fmt.Sprintf("syncs[%d].dependsOn", last), "%s is a circle; remove one of its steps", strings.Join(paths, " -> "))
		}
		for _, next := range syncs[last].DependencyIndexes {
			if cleared[next] {
				continue
			}
			if err := visit(append(trail, next)); err != nil {
				return err
			}
		}
		cleared[last] = true
		return nil
	}
	for i := range syncs {
		if err := visit([]int{i}); err != nil {
			return err
		}
	}
	return nil
}
