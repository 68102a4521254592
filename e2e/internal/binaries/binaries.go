// Package binaries finds, fetches or builds the programs that development needs, and caches them by version.
//
// A cache folder appears whole or not at all, and processes that want the same one take turns. The package imports
// only the standard library, so that a fresh clone can run it at once.
package binaries

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// These three name the cache folders, and must agree with e2e/tools/controlplane/go.mod.
	sourceRelease = "1.37.2"
	etcdRelease   = "3.7.0"
	kwokRelease   = "0.8.0"

	sourceVersion = "1.37"
	condaVersion  = "1.34"
	linterRelease = "2.12.2"
	helmRelease   = "4.2.0"
)

var kubePrograms = []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl"}

// Set locates the programs of a test fleet.
type Set struct {
	// Origin tells a person which Kubernetes this is and where it came from.
	Origin string
	Etcd   string
	Kwok   string

	kubeDir string
}

// Kube returns the path of a Kubernetes program, such as kubectl.
func (s Set) Kube(program string) string { return filepath.Join(s.kubeDir, program) }

// Ensure returns the programs that KUBE_BIN and KUBE_VERSION ask for, and reports to progress on what it has to get.
func Ensure(ctx context.Context, progress io.Writer) (Set, error) {
	c, err := openCache(progress)
	if err != nil {
		return Set{}, err
	}
	var set Set
	if set.kubeDir, set.Origin, err = c.kubernetes(ctx); err != nil {
		return Set{}, err
	}
	if set.Etcd, err = c.built(ctx, "etcd", etcdRelease, "go.etcd.io/etcd/server/v3"); err != nil {
		return Set{}, err
	}
	if set.Kwok, err = c.built(ctx, "kwok", kwokRelease, "sigs.k8s.io/kwok/cmd/kwok"); err != nil {
		return Set{}, err
	}
	return set, nil
}

// EnsureLinter returns the path of the golangci-lint release that the project is checked with.
func EnsureLinter(ctx context.Context, progress io.Writer) (string, error) {
	return ensureTool(ctx, progress, "golangci-lint", linterRelease, "golangci-lint", "github.com/golangci/golangci-lint/v2/cmd/golangci-lint")
}

// EnsureHelm returns the path of helm.
func EnsureHelm(ctx context.Context, progress io.Writer) (string, error) {
	return ensureTool(ctx, progress, "helm", helmRelease, "kubernetes-helm", "helm.sh/helm/v4/cmd/helm")
}

// ensureTool takes a program from conda-forge if it can, and builds it if not.
func ensureTool(ctx context.Context, progress io.Writer, name, release, condaPackage, goPackage string) (string, error) {
	c, err := openCache(progress)
	if err != nil {
		return "", err
	}
	dir, err := c.ensure(ctx, name+"-"+release, func(dir string) error {
		if haveMicromamba() {
			return c.conda(ctx, dir, []string{name}, condaPackage+"="+release)
		}
		cmd := exec.CommandContext(ctx, "go", "install", goPackage+"@v"+release)
		cmd.Env = append(os.Environ(), "GOBIN="+dir)
		return c.run("Building "+name+" "+release, cmd)
	})
	return filepath.Join(dir, name), err
}

// Root returns the top folder of the checkout that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, "e2e", "tools", "controlplane", "go.mod")) {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is not inside a checkout of Hanse")
}

func (c cache) kubernetes(ctx context.Context) (dir, origin string, err error) {
	if dir := os.Getenv("KUBE_BIN"); dir != "" {
		return ready(dir)
	}
	version := os.Getenv("KUBE_VERSION")
	if version == "" {
		version = sourceVersion
		if haveMicromamba() || c.has("kubernetes-"+condaVersion) {
			version = condaVersion
		}
	}
	switch {
	case version == sourceVersion:
		dir, err = c.ensure(ctx, "kubernetes-"+sourceRelease, func(dir string) error { return c.buildKubernetes(ctx, dir) })
		return dir, fmt.Sprintf("Kubernetes %s built from source, in %s", sourceRelease, dir), err
	case slices.Contains([]string{"1.30", condaVersion}, version):
		dir, err = c.ensure(ctx, "kubernetes-"+version, func(dir string) error {
			return c.conda(ctx, dir, kubePrograms, "kubernetes-server="+version, "kubernetes-client="+version)
		})
		if err != nil {
			err = fmt.Errorf("%w\nKUBE_BIN=DIR takes ready programs instead, and KUBE_VERSION=%s builds from source", err, sourceVersion)
		}
		return dir, fmt.Sprintf("Kubernetes %s from conda-forge, in %s", version, dir), err
	}
	return "", "", fmt.Errorf("KUBE_VERSION is %q: choose 1.30, 1.34 or 1.37, or give another release as KUBE_BIN=DIR", version)
}

func ready(kubeBin string) (dir, origin string, err error) {
	// Tests run in their package's folder, so a relative path is taken from the top of the checkout.
	if dir = kubeBin; !filepath.IsAbs(dir) {
		root, err := Root()
		if err != nil {
			return "", "", err
		}
		dir = filepath.Join(root, dir)
	}
	missing := slices.DeleteFunc(slices.Clone(kubePrograms), func(p string) bool { return exists(filepath.Join(dir, p)) })
	if len(missing) > 0 {
		return "", "", fmt.Errorf("KUBE_BIN (%s) lacks %s", dir, strings.Join(missing, ", "))
	}
	return dir, "Kubernetes from KUBE_BIN, in " + dir, nil
}

func (c cache) buildKubernetes(ctx context.Context, dir string) error {
	fmt.Fprintf(c.progress, "Kubernetes %s is built from source, once. Expect about 15 minutes on two cores.\n", sourceRelease)
	for _, program := range kubePrograms {
		stamp := "-X k8s.io/component-base/version.gitVersion=v" + sourceRelease
		if err := c.build(ctx, filepath.Join(dir, program), "k8s.io/kubernetes/cmd/"+program, stamp); err != nil {
			return err
		}
	}
	return nil
}

func (c cache) built(ctx context.Context, program, release, pkg string) (string, error) {
	dir, err := c.ensure(ctx, program+"-"+release, func(dir string) error {
		return c.build(ctx, filepath.Join(dir, program), pkg, "")
	})
	return filepath.Join(dir, program), err
}

// build sets linker flags only, so that compiled packages are shared with every other build.
func (c cache) build(ctx context.Context, out, pkg, ldflags string) error {
	root, err := Root()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-ldflags", "-s -w "+ldflags, "-o", out, pkg)
	cmd.Dir = filepath.Join(root, "e2e", "tools", "controlplane")
	return c.run("Building "+filepath.Base(out), cmd)
}

// conda keeps only the named programs of an environment: they are self-contained.
func (c cache) conda(ctx context.Context, dir string, programs []string, specs ...string) error {
	if !haveMicromamba() {
		return fmt.Errorf("%s needs micromamba on the PATH", specs[0])
	}
	prefix := filepath.Join(dir, "env")
	args := append([]string{"create", "--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}, specs...)
	if err := c.run("Fetching "+strings.Join(specs, " ")+" from conda-forge", exec.CommandContext(ctx, "micromamba", args...)); err != nil {
		return err
	}
	for _, program := range programs {
		if err := os.Rename(filepath.Join(prefix, "bin", program), filepath.Join(dir, program)); err != nil {
			return err
		}
	}
	return os.RemoveAll(prefix)
}

func haveMicromamba() bool {
	_, err := exec.LookPath("micromamba")
	return err == nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
