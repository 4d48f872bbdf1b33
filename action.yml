name: gradnoise gate
description: Fail a pull request that makes a gradient noisier, biased or slower.

inputs:
  study:
    description: The study file to measure, from the top of the repository.
    default: ""
  comment:
    description: "If true, keep one comment on the pull request up to date. The job then needs `pull-requests: write`."
    default: "false"
  base:
    description: The commit, branch or tag to compare with. By default it is the base of the pull request or the push.
    default: ""
  python:
    description: The Python in which the project's dependencies are installed.
    default: python
  name:
    description: The name of the uploaded page and of the comment. Each job of a matrix needs its own.
    default: gradnoise

outputs:
  folder:
    description: The folder that has summary.md and report.html.
    value: ${{ steps.gate.outputs.folder }}

# Every value reaches a shell as a variable, and never as part of its script.
runs:
  using: composite
  steps:
    - name: Install gradnoise beside the project, whose libraries keep their versions
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: |
        "$PYTHON" -m pip list --format=freeze --exclude=gradnoise > "$RUNNER_TEMP/gradnoise-kept.txt"
        "$PYTHON" -m pip install --quiet --constraint "$RUNNER_TEMP/gradnoise-kept.txt" "$GITHUB_ACTION_PATH" || {
          echo "**gradnoise could not be installed beside the project's libraries.** The log has pip's reason." >> "$GITHUB_STEP_SUMMARY"
          exit 2
        }
    - name: Measure the base and the head in turns
      id: gate
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
        STUDY: ${{ inputs.study }}
        BASE: ${{ inputs.base }}
        EVENT_BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha || github.event.before }}
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
      run: bash "$GITHUB_ACTION_PATH/action/gate.sh"
    - name: Upload the page
      if: ${{ !cancelled() && steps.gate.outputs.folder }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.name }}
        path: ${{ steps.gate.outputs.folder }}
        overwrite: true
    - name: Keep the comment up to date
      if: ${{ !cancelled() && steps.gate.outputs.folder && inputs.comment == 'true' && github.event_name == 'pull_request' }}
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
        NAME: ${{ inputs.name }}
        FOLDER: ${{ steps.gate.outputs.folder }}
        TOKEN: ${{ github.token }}
      run: |
        "$PYTHON" -I "$GITHUB_ACTION_PATH/action/comment.py"
