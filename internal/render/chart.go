package render

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/trueup-dev/trueup/internal/filetree"
)

// kustomize's own generator runs helm, so that the result is exactly its own.
// helm reads only the disk. So the charts are copied to a scratch directory,
// and the kustomization is pointed there.

var (
	chartName    = regexp.MustCompile(`^\w[\w.-]*$`)
	chartVersion = regexp.MustCompile(`^[^/\\]*$`)
)

func (f *fileSystem) stageCharts(t *text, k types.Kustomization) error {
	globals := cmp.Or(k.HelmGlobals, &types.HelmGlobals{})
	if globals.ConfigHome != "" {
		return errors.New("helmGlobals.configHome could make helm run plugins; remove it")
	}
	if err := f.build.prepareHelm(); err != nil {
		return err
	}
	// Charts may share a list of files through an anchor, and each list is rewritten.
	root := yaml.NewRNode(t.chunks[0].root)
	if err := cmp.Or(root.DeAnchor(), root.PipeE(yaml.Clear("helmGlobals"))); err != nil {
		return err
	}
	f.build.stagings++
	f.build.Programs += len(k.HelmCharts)
	home := filepath.Join(f.build.scratch, strconv.Itoa(f.build.stagings))
	for i, chart := range k.HelmCharts {
		if !chartName.MatchString(chart.Name) || !chartVersion.MatchString(chart.Version) {
			return fmt.Errorf("the chart %q has a name or a version that is a path, or is not valid; use letters, digits and -, and put its directory in helmGlobals.chartHome or its place in repo", chart.Name)
		}
		within := chart.Name
		if chart.Version != "" && chart.Repo != "" {
			within = path.Join(chart.Name+"-"+chart.Version, chart.Name)
		}
		local, err := resolveRelativePath(t.name, path.Join(cmp.Or(globals.ChartHome, types.HelmDefaultHome), within))
		if err == nil {
			err = f.build.stageChart(chart, local, filepath.Join(home, within))
		}
		if err == nil {
			err = f.stageValues(t, follow(child(t.chunks[0].root, "helmCharts").Content[i]), home)
		}
		if err != nil {
			return fmt.Errorf("the chart %s: %w", chart.Name, err)
		}
	}
	if err := root.PipeE(yaml.LookupCreate(yaml.MappingNode, "helmGlobals"), yaml.SetField("chartHome", yaml.NewStringRNode(home))); err != nil {
		return err
	}
	t.reencode()
	return nil
}

// resolveRelativePath resolves a path that a kustomization gives. One in a remote must stay there.
func resolveRelativePath(kustomization, name string) (string, error) {
	resolved := path.Join(path.Dir(kustomization), name)
	if path.IsAbs(name) || remoteOf(resolved) != remoteOf(kustomization) {
		return "", fmt.Errorf("%s %w", name, filetree.ErrOutside)
	}
	return resolved, nil
}

func (b *build) prepareHelm() error {
	if b.scratch != "" {
		return nil
	}
	made, err := b.files.ask(workerRequest{Verb: scratch})
	b.scratch = made.Path
	return errors.Join(err, os.Setenv("TMPDIR", made.Path), os.Setenv(helmVariable, string(made.Content)))
}

func (b *build) stageChart(chart types.HelmChart, local, to string) error {
	if _, err := os.Stat(to); err == nil {
		return nil
	}
	found, err := b.files.ask(workerRequest{Verb: stat, Path: local})
	switch {
	case err != nil:
		return err
	case found.Kind == filetree.Dir:
		return b.copyOut(local, to, 0)
	case chart.Repo == "":
		return fmt.Errorf("there is no directory %s; commit the chart, or give its repo", local)
	}
	archive, err := b.files.ask(workerRequest{Verb: fetch, Remote: Remote{URL: chart.Repo, Chart: chart.Name, Ref: chart.Version, Devel: chart.Devel}})
	if err != nil {
		return err
	}
	return unpack(archive.Content, b.Limits.FileSize, func(name string, content []byte) error { return b.writeOut(filepath.Join(to, name), content) })
}

func (b *build) copyOut(dir, to string, depth int) error {
	const deepest = 32
	listed, err := b.files.ask(workerRequest{Verb: list, Path: dir})
	if depth > deepest {
		return fmt.Errorf("%s is a loop of links; remove it", dir)
	}
	for _, entry := range listed.Entries {
		name := path.Join(dir, entry.Name)
		file, err := b.files.ask(workerRequest{Verb: read, Path: name})
		if err == nil && file.Kind == filetree.Dir {
			err = b.copyOut(name, filepath.Join(to, entry.Name), depth+1)
		} else if err == nil {
			err = cmp.Or(refuseLFS(name, file.Content), b.writeOut(filepath.Join(to, entry.Name), file.Content))
		}
		if err != nil {
			return err
		}
	}
	return err
}

// stageValues copies out the additional files, which helm reads itself.
func (f *fileSystem) stageValues(t *text, chart *yaml.Node, home string) error {
	files := child(chart, "additionalValuesFiles")
	if files == nil {
		return nil
	}
	files = yaml.CopyYNode(files)
	for i := range files.Content {
		name, err := resolveRelativePath(t.name, follow(files.Content[i]).Value)
		if err != nil {
			return err
		}
		file, err := f.build.files.ask(workerRequest{Verb: read, Path: name})
		if err == nil && file.Kind != filetree.File {
			err = fmt.Errorf("there is no file %s; commit it, or correct the name", name)
		}
		to := filepath.Join(home, "values", name)
		if err = cmp.Or(err, refuseEncryptedValues(name, file.Content), f.build.writeOut(to, file.Content)); err != nil {
			return err
		}
		files.Content[i] = yaml.NewStringRNode(path.Join(upFrom(path.Dir(t.name)), "..", to)).YNode()
	}
	return yaml.NewRNode(chart).PipeE(yaml.SetField("additionalValuesFiles", yaml.NewRNode(files)))
}

func refuseEncryptedValues(name string, content []byte) error {
	if encrypted(content) {
		return fmt.Errorf("%s is encrypted, and helm takes values only from the disk; have the chart use a Secret, or patch its output with an encrypted patch", name)
	}
	return nil
}

func (b *build) writeOut(file string, content []byte) error {
	return errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, content, 0o600)) //nolint:gosec // Each name was checked to be local.
}
