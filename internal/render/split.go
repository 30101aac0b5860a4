package render

import (
	"errors"
	"path"
	"slices"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/trueup-dev/trueup/internal/filetree"
	"github.com/trueup-dev/trueup/internal/object"
)

// Below these counts, pieces cost more than they save.
const (
	// These are in one list, no deeper than deepestNode.
	directoryThreshold = 8
	entryThreshold     = 32
	deepestNode        = 4
	// stepThreshold is of patches that name their targets, or of images.
	stepThreshold = 8
	// objectThreshold is in one build, anywhere. An entry of a list counts as one too.
	objectThreshold = 512
)

var errOutgrown = errors.New("the build has outgrown its job")

// weigh counts what a build is about to take in. It ends one that gets large, if there is a better way or place to do that.
func (b *build) weigh(objects int) error {
	wasLarge := b.weight >= b.Many
	if b.weight += objects; wasLarge || b.weight < b.Many {
		return nil
	}
	if b.Outgrown = b.Spare || !b.Large && !b.Links.Whole && b.outline(true) != nil; b.Outgrown {
		return errOutgrown
	}
	return nil
}

// outline returns nil if the job is to be one build, as it is if it has a fault. Unless it is known to be large, that goes by the length of its lists.
func (b *build) outline(large bool) *partitionPlan {
	o, isEntry := &partitionPlan{}, b.Piece.StandIns != nil
	if b.Within == "" || isEntry && !large {
		return nil
	}
	switch file := b.kustomizationIn(b.Within); {
	case file != "":
		if o.Kustomizations = []string{b.Within}; !b.takeApart(o, file, 0, 0, large) {
			return nil
		}
		return o
	case isEntry:
		return b.outlineDocuments(b.Within)
	}
	entries, err := b.walk(o, b.Within)
	if err != nil || len(entries) < directoryThreshold && !large {
		return nil
	}
	const aboutBatches = 256
	from := 0
	for i, entry := range entries {
		switch {
		case entry.Kind == filetree.Dir:
			o.Items, from = append(o.Items, item{Files: entries[i : i+1], Path: entry.Name, Part: builds}), i+1
		case i == len(entries)-1 || entries[i+1].Kind == filetree.Dir || endsBatch(entry.Name, len(entries)/aboutBatches):
			o.Items, from = append(o.Items, item{Files: entries[from : i+1], Part: builds}), i+1
		}
	}
	return o
}

func (b *build) outlineDocuments(file string) *partitionPlan {
	t, readable := b.peekText(file)
	if !readable {
		return nil
	}
	o := &partitionPlan{Nodes: []node{{File: file}}}
	for _, c := range t.chunks {
		if c.root != nil {
			o.Items = append(o.Items, item{Value: []byte(c.source), Part: builds, Leads: o.Items == nil})
		}
	}
	// A piece would give a fault the wrong line.
	if _, err := t.manifests(""); err != nil || len(o.Items) < 2 {
		return nil
	}
	return o
}

// walk returns, by their whole paths, the manifests, links and kustomizations in a plain directory and those below.
func (b *build) walk(o *partitionPlan, dir string) (entries []filetree.Entry, err error) {
	listed, err := b.files.ask(workerRequest{Verb: list, Path: dir})
	o.Plain = append(o.Plain, dir)
	for _, entry := range listed.Entries {
		switch entry.Name = path.Join(dir, entry.Name); {
		case b.isExcluded(entry.Name) || entry.Kind == filetree.File && !isManifest(entry.Name):
		case entry.Kind == filetree.Dir && b.kustomizationIn(entry.Name) == "":
			below, err := b.walk(o, entry.Name)
			if err != nil {
				return nil, err
			}
			entries = append(entries, below...)
		default:
			entries = append(entries, entry)
		}
	}
	return entries, err
}

func (b *build) kustomizationIn(dir string) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		if found, _ := b.files.ask(workerRequest{Verb: stat, Path: path.Join(dir, name)}); found.Kind == filetree.File {
			return path.Join(b.directoryAt(dir, "."), name)
		}
	}
	return ""
}

// directoryAt returns where an entry of a kustomization leads, if that is a directory of the repository.
func (b *build) directoryAt(dir, entry string) string {
	if name := pathOf(dir, entry); name != "" {
		if found, err := b.files.ask(workerRequest{Verb: stat, Path: name}); err == nil && found.Kind == filetree.Dir {
			return found.Path
		}
	}
	return ""
}

// pathOf returns "" for an entry of a kustomization that is no path in the repository.
func pathOf(dir, entry string) string {
	if remote.MatchString(entry) || path.IsAbs(entry) {
		return ""
	}
	return path.Join(dir, entry)
}

// takeApart adds a kustomization to an outline, if it is large, or it or one below it has a long list. Otherwise it leaves that as it was.
func (b *build) takeApart(o *partitionPlan, file string, way, depth int, large bool) (split bool) {
	k, readable := b.peek(file)
	if !readable || depth > deepestNode || slices.ContainsFunc(o.Nodes, func(n node) bool { return n.File == file }) {
		return false
	}
	at, items, dir := len(o.Nodes), len(o.Items), path.Dir(file)
	o.Nodes = append(o.Nodes, node{File: file, Way: way})
	var dirs []string
	for i := 0; i < len(k.Resources) && len(k.Resources) < entryThreshold; i++ {
		dirs = append(dirs, b.directoryAt(dir, k.Resources[i]))
	}
	wide := len(k.Resources) >= entryThreshold || len(slices.DeleteFunc(slices.Clone(dirs), func(d string) bool { return d == "" })) >= directoryThreshold
	led := false
	for i, entry := range k.Resources {
		own, isDir := len(o.Items), !led && b.directoryAt(dir, entry) != ""
		o.Items = append(o.Items, item{
			Node: at, List: "resources", Value: object.Encode(entry), Path: pathOf(dir, entry), Part: builds,
			Leads: i == 0 || isDir || !led && remote.MatchString(entry),
		})
		led = led || isDir
		if !wide && dirs[i] != "" && b.takeApart(o, b.kustomizationIn(dirs[i]), own, depth+1, false) {
			o.Items[own].Part, split = leadsOn, true
		}
	}
	if (large || wide || split) && b.addRest(o, at, k) {
		if first := slices.IndexFunc(o.Items[items:], func(it item) bool { return it.Part == builds }); first >= 0 {
			o.Items[items+first].Leads = o.Items[items+first].Leads || len(k.Resources) == 0
			return true
		}
	}
	o.Nodes, o.Items = o.Nodes[:at], o.Items[:items]
	return false
}

func (b *build) peekText(file string) (*text, bool) {
	if file == "" {
		return nil, false
	}
	found, err := b.files.ask(workerRequest{Verb: read, Path: file})
	if err != nil || found.Kind != filetree.File || encrypted(found.Content) {
		return nil, false
	}
	t, err := parseText(file, found.Content)
	return t, err == nil
}

func (b *build) peek(file string) (k types.Kustomization, readable bool) {
	t, readable := b.peekText(file)
	if !readable || checkKustomization(t) != nil || k.Unmarshal([]byte(t.String())) != nil {
		return k, false
	}
	k.FixKustomization()
	return k, true
}

// addRest adds what a node has beside its resources. It reports false if some of that needs all objects at once.
func (b *build) addRest(o *partitionPlan, at int, k types.Kustomization) bool {
	var images []item
	if at == 0 && b.Piece.StandIns == nil {
		images = takeImages(&k)
	}
	items, rest, apart := b.splitKustomization(path.Dir(o.Nodes[at].File), k, 0)
	o.Nodes[at].Rest = rest
	for _, it := range append(narrowed(items), images...) {
		it.Node = at
		o.Items = append(o.Items, it)
	}
	return apart
}
