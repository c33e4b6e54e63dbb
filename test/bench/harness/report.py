"""The results as a Markdown table, as JSON and as a chart."""
import dataclasses
import json
import os
import platform
import subprocess
from pathlib import Path
from xml.etree import ElementTree


def number(value):
    return f'{value:,.0f}' if abs(value) >= 100 else f'{value:.3g}'


def cells(row):
    if row.value is None:
        return [row.topic, row.work, '', row.peer, '', '', '', row.verdict]
    suffix = f' {row.unit}' if row.peer is None else 'x'
    target = ''
    if row.at_least is not None:
        target = f'>= {number(row.at_least)}{suffix}'
    elif row.at_most is not None:
        target = f'<= {number(row.at_most)}{suffix}'
    beside = ['', '', '']
    if row.peer is not None:
        beside = [row.peer, f'{number(row.peer_value)} {row.unit}', f'{row.ratio:.2f}x {row.ratio_is}']
    return [row.topic, row.work, f'{number(row.value)} {row.unit}', *beside, target, row.verdict]


def table(rows):
    lines = [['topic', 'work', 'outbox', 'beside', 'its figure', 'ratio', 'target', 'result'], *map(cells, rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    lines.insert(1, ['-' * width for width in widths])
    return '\n'.join('| ' + ' | '.join(map(str.ljust, line, widths)) + ' |' for line in lines)


def chart(rows):
    """A bar for each ratio, and a line where the peer stands."""
    labels = [f'{row.work}, beside {row.peer}' for row in rows]
    left, span, top, pitch = 20 + 7 * max(map(len, labels)), 320, 44, 28
    width, bottom = left + span + 64, top + pitch * len(rows)
    unit = span / max(1, *(row.ratio for row in rows))
    svg = ElementTree.Element('svg', {'xmlns': 'http://www.w3.org/2000/svg', 'font-family': 'sans-serif',
                                      'font-size': '13', 'width': str(width), 'height': str(bottom + 30)})

    def add(tag, text=None, **attributes):
        named = {name.replace('_', '-'): str(value) for name, value in attributes.items()}
        ElementTree.SubElement(svg, tag, named).text = text

    add('rect', width='100%', height='100%', fill='white')
    add('text', 'How many times as fast as its peer outbox is', x=width // 2, y=24, text_anchor='middle',
        font_weight='bold')
    for index, row in enumerate(rows):
        y, length = top + pitch * index, round(row.ratio * unit)
        add('text', labels[index], x=left - 10, y=y + 15, text_anchor='end')
        add('rect', x=left, y=y, width=length, height=20, fill='#336791' if row.ratio >= 1 else '#c0652b')
        add('text', f'{row.ratio:.2f}x', x=left + max(length, round(unit)) + 6, y=y + 15)
    level = left + round(unit)
    add('line', x1=level, x2=level, y1=top - 6, y2=bottom + 2, stroke='black', stroke_dasharray='3')
    add('text', 'the peer', x=level, y=bottom + 18, text_anchor='middle')
    ElementTree.indent(svg)
    return ElementTree.tostring(svg, encoding='unicode') + '\n'


def machine():
    models = [line.split(':')[1].strip() for line in Path('/proc/cpuinfo').read_text().splitlines()
              if line.startswith('model name')]
    memory = os.sysconf('SC_PAGE_SIZE') * os.sysconf('SC_PHYS_PAGES') / 2**30
    version = subprocess.check_output(['postgres', '--version'], text=True).strip()
    server = version.replace('postgres (PostgreSQL)', 'PostgreSQL')
    return f'{os.cpu_count()} cores of {models[0] if models else platform.machine()}, {memory:.0f} GiB, {server}'


def write(folder, rows, scale, rounds):
    """Writes the three files, and returns the table's text."""
    run = {'machine': machine(), 'scale': scale, 'rounds': rounds}
    verdicts = [row.verdict for row in rows]
    text = (f'{run["machine"]}; scale {scale:g}, medians of {rounds} rounds\n\n{table(rows)}\n\n'
            f'{verdicts.count("met")} met, {verdicts.count("short")} short')
    (folder / 'results.md').write_text(text + '\n')
    records = [{**dataclasses.asdict(row), 'verdict': row.verdict} for row in rows]
    (folder / 'results.json').write_text(json.dumps({**run, 'rows': records}, indent=1) + '\n')
    if headlines := [row for row in rows if row.headline]:
        (folder / 'chart.svg').write_text(chart(headlines))
    return text
