package render

import (
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/openapi"

	"github.com/trueup-dev/trueup/internal/redact"
)

// kustomize builds the directory of a kustomization file.
func (b *build) kustomize(file string) error {
	fs, built, err := b.runKustomize(path.Dir(file))
	if fs.customSchema {
		// The schema is global. A build that sets its own must neither see the
		// one that is loaded nor leave its own behind; others keep what is parsed.
		openapi.ResetOpenAPI()
		fs, built, err = b.runKustomize(path.Dir(file))
		openapi.ResetOpenAPI()
	}
	switch {
	case fs.fault != nil:
		// kustomize passes over some errors of its file system, and buries others.
		b.Unreadable = true
		return fs.fault
	case err != nil:
		return b.explainError(file, err)
	}
	resources := built.Resources()
	if b.Piece.StandIns != nil {
		// A variable could still have changed which objects are local.
		b.Links.Whole = b.Links.Whole || fs.local && b.Links.Vars || len(fs.standIns) > 0
		resources = slices.DeleteFunc(b.Links.recordObjects(resources, b.Piece.Lent), isLocal)
		built.RemoveBuildAnnotations()
	}
	for _, r := range resources {
		origin := fs.getOrigin(r, file)
		if problem := identityProblem(r.YNode(), ""); problem != "" {
			return fmt.Errorf("%s: after patches, %s", origin, problem)
		}
		if err := b.add(r.YNode(), origin); err != nil {
			return err
		}
	}
	return nil
}

func (b *build) runKustomize(dir string) (*fileSystem, resmap.ResMap, error) {
	options := krusty.MakeDefaultOptions()
	// The file system itself keeps every path inside the repository.
	options.LoadRestrictions = types.LoadRestrictionsNone
	// This program stands in for helm, and decides what the real one may be asked.
	options.PluginConfig.HelmConfig.Command, _ = os.Executable()
	options.PluginConfig.HelmConfig.Enabled = true
	fs, annotations := newFileSystem(b), resource.BuildAnnotations
	defer func() { resource.BuildAnnotations = annotations }()
	built, err := krusty.MakeKustomizer(options).Run(fs, path.Join(mountPoint, dir))
	return fs, built, err
}

func (fs *fileSystem) getOrigin(r *resource.Resource, fallback string) string {
	if index, err := strconv.Atoi(scalar(r.YNode(), originKey)); err == nil && index >= 0 && index < len(fs.origins) {
		return fs.origins[index]
	}
	// A generated object's name has the generator's inside its prefix and suffix.
	best := generator{file: fallback}
	for _, g := range fs.generators[r.GetKind()] {
		if len(g.name) > len(best.name) && strings.Contains(r.GetName(), g.name) {
			best = g
		}
	}
	return best.file
}

var recursion = regexp.MustCompile(`(?s)^.*recursed (?:accumulation of|merging from) path '([^']*)': (?:accumulating resources: )?`)

// quotedPatch matches where kustomize prints a patch or a plugin's configuration whole.
var quotedPatch = regexp.MustCompile("(?s)config: `.*`|\\[patch: .*\\]")

var helmFailure = regexp.MustCompile(`(?s)Error: (.*?)(?:Use --debug flag|Helm template:|: unable to run: )`)

// explainError shortens kustomize's error to its innermost directory and cause.
func (b *build) explainError(file string, err error) error {
	message := err.Error()
	if match := recursion.FindStringSubmatch(message); match != nil {
		file, message = strings.TrimPrefix(match[1], mountPoint+"/"), message[len(match[0]):]
	}
	if match := helmFailure.FindStringSubmatch(message); match != nil {
		message = "helm: " + strings.ReplaceAll(match[1], b.scratch, "")
	}
	secrets := redact.Secrets{Delimited: true}
	secrets.Add(b.secrets...)
	message = secrets.Clean(quotedPatch.ReplaceAllString(strings.ReplaceAll(message, mountPoint+"/", ""), redact.Mask))
	return fmt.Errorf("%s: kustomize: %s", file, redact.Truncate(message, 600))
}
