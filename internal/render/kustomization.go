package render

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/trueup-dev/trueup/internal/object"
	"github.com/trueup-dev/trueup/internal/redact"
	"github.com/trueup-dev/trueup/internal/yamlerror"
)

// role is what a kustomization takes a file for. A file with none is served as it is.
type role uint8

const (
	asResource role = 1 << iota
	// asYAML is a patch, a plugin's configuration and the like.
	asYAML
	asEnv
	// asData goes into a generated object byte for byte.
	asData
	asSecret
	// asValues is a chart's valuesFile.
	asValues
)

type use struct {
	roles role
	// by is the kustomization that names the file.
	by string
}

type generator struct {
	name, file string
}

var secretKeywordPattern = regexp.MustCompile(`(?i)secret|stringData|/data`)

// readKustomization checks a kustomization, and notes what each file that it names is for.
func (f *fileSystem) readKustomization(t *text) error {
	if err := checkKustomization(t); err != nil {
		return err
	}
	var k types.Kustomization
	if err := k.Unmarshal([]byte(t.String())); err != nil {
		problem := yamlerror.Unquote(strings.Replace(err.Error(), "json: ", "", 1))
		return fmt.Errorf("%s: %s; see the kustomization reference for its keys", t.name, new(redact.Secrets).Clean(problem))
	}
	k.FixKustomization()
	if len(t.chunks) == 0 || t.chunks[0].root == nil {
		return nil
	}
	if err := f.build.weigh(len(k.Resources) + len(k.ConfigMapGenerator) + len(k.SecretGenerator) + programCost*len(k.HelmCharts)); err != nil {
		return err
	}
	if len(k.HelmCharts) > 0 {
		if err := f.stageCharts(t, k); err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
	}
	f.customSchema = f.customSchema || len(k.OpenAPI) > 0
	k.MetaData = nil
	f.build.detectReplacements(object.Encode(types.Kustomization{Replacements: k.Replacements, Vars: k.Vars})) //nolint:staticcheck // Likewise.
	f.build.Links.Configures = f.build.Links.Configures || len(k.Configurations)+len(k.Crds) > 0
	f.build.Links.Vars = f.build.Links.Vars || len(k.Vars) > 0 //nolint:staticcheck // Repositories still use it.
	f.build.Links.Whole = f.build.Links.Whole || f.customSchema
	f.detectLocalConfig(string(object.Encode(k)))

	uses := f.listFileRoles(k, t.name)
	for roles, names := range uses {
		for _, name := range names {
			// Some lists take inline YAML as well as paths.
			if name == "" || strings.Contains(name, "\n") || roles&asYAML != 0 && strings.Contains(name, ":") && !remote.MatchString(name) {
				continue
			}
			if err := f.recordUse(t, name, roles); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *fileSystem) recordUse(t *text, name string, roles role) (err error) {
	if remote.MatchString(name) {
		name, err = f.mountRemote(t, name, roles)
	} else if _, outside := resolveRelativePath(t.name, name); outside != nil && remoteOf(t.name) != "" {
		err = fmt.Errorf("%s: %w", t.name, outside)
	}
	if !path.IsAbs(name) {
		name = path.Join(mountPoint, path.Dir(t.name), name)
	}
	f.uses[name] = use{roles: f.uses[name].roles | roles, by: t.name}
	return err
}

// checkKustomization refuses the forms in which kustomize silently reads only a part, or would run helm unchecked.
func checkKustomization(t *text) error {
	documents := 0
	for _, c := range t.chunks {
		if c.root == nil {
			continue
		}
		documents++
		if documents > 1 {
			return t.newLineError(c.lines+c.root.Line, "a kustomization is one document, and this second one would be ignored; merge the two")
		}
		// kustomize reads the first document, even if that is empty.
		t.chunks, t.separators = []chunk{c}, nil
		if child(c.root, "helmChartInflationGenerator") != nil {
			return fmt.Errorf("%s: helmChartInflationGenerator is the old form of helmCharts; run kustomize edit fix", t.name)
		}
		seen := map[string]bool{}
		for i := 0; c.root.Kind == yaml.MappingNode && i < len(c.root.Content); i += 2 {
			key := c.root.Content[i]
			if seen[strings.ToLower(key.Value)] {
				return t.newLineError(c.lines+key.Line, "the key %q is repeated in another letter case; keep one of them", key.Value)
			}
			seen[strings.ToLower(key.Value)] = true
		}
	}
	return nil
}

func (f *fileSystem) listFileRoles(k types.Kustomization, file string) map[role][]string {
	uses := map[role][]string{
		0:          append(slices.Clip(k.Crds), k.OpenAPI["path"]),
		asResource: slices.Concat(k.Resources, k.Components),
		asYAML:     slices.Concat(k.Configurations, k.Generators, k.Transformers, k.Validators),
	}
	var inline []string
	for _, patch := range k.PatchesStrategicMerge { //nolint:staticcheck // Repositories still use it.
		uses[asYAML] = append(uses[asYAML], string(patch))
	}
	for _, patch := range slices.Concat(k.Patches, k.PatchesJson6902) { //nolint:staticcheck // Likewise.
		roles := asYAML
		if patch.Target != nil && (patch.Target.Kind == "" || secretKeywordPattern.MatchString(patch.Target.Kind)) {
			roles |= asSecret
			f.build.secrets = append(f.build.secrets, patch.Patch)
		}
		uses[roles], inline = append(uses[roles], patch.Path), append(inline, patch.Patch)
	}
	for _, text := range slices.Concat(inline, uses[asYAML]) {
		if secretKeywordPattern.MatchString(text) && strings.Contains(text, ":") {
			f.build.secrets = append(f.build.secrets, text)
		}
	}
	for _, chart := range k.HelmCharts {
		uses[asValues] = append(uses[asValues], chart.ValuesFile)
	}
	for _, replacement := range k.Replacements {
		uses[asYAML] = append(uses[asYAML], replacement.Path)
	}

	generate := func(kind string, args types.GeneratorArgs, secrecy role) {
		f.generators[kind] = append(f.generators[kind], generator{args.Name, file})
		uses[asEnv|secrecy] = append(uses[asEnv|secrecy], args.EnvSources...)
		for _, source := range args.FileSources {
			uses[asData|secrecy] = append(uses[asData|secrecy], source[strings.Index(source, "=")+1:])
		}
	}
	for _, g := range k.ConfigMapGenerator {
		generate("ConfigMap", g.GeneratorArgs, 0)
	}
	for _, g := range k.SecretGenerator {
		generate("Secret", g.GeneratorArgs, asSecret)
		for _, literal := range g.LiteralSources {
			_, value, _ := strings.Cut(literal, "=")
			f.build.secrets = append(f.build.secrets, literal, value)
		}
	}
	return uses
}
