package agent

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trueup-dev/trueup/internal/settings"
)

// namesFor returns the name that a directory's sync would like, and one that no other can want.
func namesFor(source, dir string) (plain, unique string) {
	const suffixLength = 7
	slug := settings.Slugify(dir)
	// The end of a path says more than its beginning.
	stem := strings.Trim(slug[max(len(slug)-validation.DNS1123LabelMaxLength+suffixLength, 0):], "-")
	unique = fmt.Sprintf("%s-%.3x", cmp.Or(stem, "sync"), sha256.Sum256([]byte(source+"/"+dir)))
	if slug == "" || len(slug) > validation.DNS1123LabelMaxLength {
		return unique, unique
	}
	return slug, unique
}

// namer finds the sync of each new directory. A directory keeps the name that
// its inventory has, and never takes over the inventory of another.
type namer struct {
	*agent
	// byDir holds the syncs that no present directory uses.
	byDir    map[string][]*syncState
	explicit map[string]bool
}

func (a *agent) newNamer(inUse map[string]*syncState) namer {
	n := namer{agent: a, byDir: map[string][]*syncState{}, explicit: map[string]bool{}}
	for _, entry := range a.Config.Syncs {
		n.explicit[entry.Name] = true
	}
	for _, s := range a.syncs {
		if dir := cmp.Or(s.dir, s.inventory.Dir); inUse[dir] != s && (s.source == nil || s.ended) && !n.explicit[s.name] {
			n.byDir[dir] = append(n.byDir[dir], s)
		}
	}
	return n
}

func (n namer) syncFor(t target) *syncState {
	if t.entry.Name != "" {
		return n.syncNamed(t.entry.Name)
	}
	for _, s := range n.byDir[t.dir] {
		// A source that is gone has most likely been renamed.
		if s.inventory.Source == t.entry.Source || s.source == n.sources[t.entry.Source] || n.sources[s.inventory.Source] == nil {
			return s
		}
	}
	plain, unique := namesFor(t.entry.Source, t.dir)
	// An inventory that names no directory is unreadable, or only holds orphans.
	if s := n.syncs[plain]; n.explicit[plain] || n.syncs[unique] != nil || s != nil && (s.source != nil || s.inventory.Dir != "") {
		return n.syncNamed(unique)
	}
	return n.syncNamed(plain)
}

func (a *agent) syncNamed(name string) *syncState {
	if s := a.syncs[name]; s != nil {
		return s
	}
	return a.addSync(name, a.store.NewRecord(name))
}
