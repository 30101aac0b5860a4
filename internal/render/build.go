package render

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/trueup-dev/trueup/internal/filetree"
)

// build is one render, inside a worker.
type build struct {
	job
	files files
	report
	sensitiveTracker
	decryptionState
	// remotes are the URLs of what is mounted, by directory.
	remotes map[string]string
	// scratch is where charts are staged; stagings counts the kustomizations that have some.
	scratch  string
	stagings int
	// visiting are the directories on the way to the one being read, after links.
	visiting []string
	// weight is about how many objects kustomize has been given.
	weight int
}

func newBuild(from files, work job) *build {
	return &build{job: work, files: from}
}

func (b *build) run() error {
	dir := b.Request.Dir
	root, err := b.files.ask(workerRequest{Verb: stat, Path: dir})
	switch {
	case err != nil:
		return err
	case root.Kind == filetree.Missing:
		b.Output.Missing = true
		return nil
	case root.Kind != filetree.Dir:
		return fmt.Errorf("%s is a file; set the sync's path to a directory", dir)
	}
	if b.Outline = b.outline(b.Large); b.Outline != nil {
		return nil
	}
	if b.Piece.StandIns != nil {
		return b.kustomize(b.Piece.StandIns[0].File)
	}
	b.Output.HasNoFiles = true
	if b.Piece.Files != nil {
		return b.readFileSubset(root.Path)
	}
	return b.readDirectory(dir)
}

// readFileSubset reads a piece of a plain directory, and so does not depend on what else that has.
func (b *build) readFileSubset(actual string) error {
	b.visiting = []string{actual}
	for _, entry := range b.Piece.Files {
		if err := b.readEntry(entry.Name, entry.Kind); err != nil {
			return err
		}
	}
	return nil
}

func (b *build) readDirectory(dir string) error {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		found, err := b.files.ask(workerRequest{Verb: stat, Path: path.Join(dir, name)})
		if err != nil {
			return err
		}
		if found.Kind == filetree.File {
			b.Output.Kustomizations, b.Output.HasNoFiles = append(b.Output.Kustomizations, dir), false
			return b.kustomize(path.Join(dir, name))
		}
	}

	listed, err := b.files.ask(workerRequest{Verb: list, Path: dir})
	if err != nil {
		return err
	}
	if slices.Contains(b.visiting, listed.Path) {
		return fmt.Errorf("%s is a link to a directory that holds it; remove the link, or exclude it", dir)
	}
	b.Output.Plain, b.visiting = append(b.Output.Plain, dir), append(b.visiting, listed.Path)
	defer func() { b.visiting = b.visiting[:len(b.visiting)-1] }()
	for _, entry := range listed.Entries {
		if err := b.readEntry(path.Join(dir, entry.Name), entry.Kind); err != nil {
			return err
		}
	}
	return nil
}

// isExcluded takes a glob from the sync's directory or from the repository's
// root. One with no slash matches a name at any depth.
func (b *build) isExcluded(name string) bool {
	relative := strings.TrimPrefix(name, b.Request.Dir+"/")
	return strings.HasPrefix(path.Base(name), ".") || slices.ContainsFunc(b.Request.Exclude, func(glob string) bool {
		glob = path.Clean(glob)
		return doublestar.MatchUnvalidated(glob, relative) || doublestar.MatchUnvalidated(glob, name) ||
			doublestar.MatchUnvalidated(glob, path.Base(name))
	})
}

func isManifest(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))
}

func (b *build) readEntry(name string, kind filetree.Kind) error {
	if b.isExcluded(name) {
		return nil
	}
	manifest := isManifest(name)
	if kind == filetree.Link || kind == filetree.Submodule {
		found, err := b.files.ask(workerRequest{Verb: stat, Path: name})
		if err != nil {
			return err
		}
		kind = found.Kind
		if kind == filetree.Missing && manifest {
			return fmt.Errorf("%s is a link to nothing; commit its target, or remove it", name)
		}
	}
	switch {
	case kind == filetree.Dir:
		return b.readDirectory(name)
	case kind != filetree.File || !manifest:
		return nil
	case strings.EqualFold(strings.TrimSuffix(path.Base(name), path.Ext(name)), "kustomization"):
		return fmt.Errorf("%s: kustomize does not know this name; rename it to kustomization.yaml", name)
	}
	b.Output.HasNoFiles = false
	return b.readPlainFile(name)
}

func (b *build) readPlainFile(name string) error {
	file, err := b.files.ask(workerRequest{Verb: read, Path: name})
	if err != nil {
		return err
	}
	text, err := b.openManifests(name, file.Content, true)
	if err != nil {
		return err
	}
	manifests, err := text.manifests("; if the file is no manifest, add it to the sync's exclude")
	if err != nil {
		return err
	}
	for _, m := range manifests {
		local := child(child(child(m.node, "metadata"), "annotations"), konfig.IgnoredByKustomizeAnnotation)
		if local != nil && local.Value != "false" {
			continue
		}
		if err := b.add(m.node, name); err != nil {
			return err
		}
	}
	return nil
}
